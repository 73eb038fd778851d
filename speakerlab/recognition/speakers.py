"""Enrolled speakers, and merging their recordings without counting any twice."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from speakerlab._utils.errors import InputError
from speakerlab.recognition.embedding import Embedding, sum_embeddings


@dataclass(frozen=True)
class EnrolledSpeaker:
    """One speaker's enrollment.

    Attributes
    ----------
    parts : mapping from frozenset of str to Embedding
        Embeddings by the digests of their recordings. A part is one recording, except that a model file and a very
        large batch keep only each speaker's sum.
    """

    parts: Mapping[frozenset[str], Embedding] = field(default_factory=dict)

    @cached_property
    def embedding(self) -> Embedding:
        """The sum of the parts."""
        return sum_embeddings(self.parts.values())

    @cached_property
    def digests(self) -> frozenset[str]:
        """The digests of all recordings."""
        return frozenset().union(*self.parts)

    @property
    def recording_count(self) -> int:
        """The number of distinct recordings."""
        return len(self.digests)


#: A speaker's name, and the recordings to add to it or None to remove it.
type Change = tuple[str, EnrolledSpeaker | None]


def merge_speakers(name: str, first: EnrolledSpeaker, second: EnrolledSpeaker) -> EnrolledSpeaker:
    """Return the union of two enrollments of the speaker `name`; `first` itself if `second` adds nothing."""
    if second.digests <= first.digests:
        return first
    parts, digests = {}, set[str]()
    for part_digests, embedding in sorted([*first.parts.items(), *second.parts.items()], key=lambda p: -len(p[0])):
        if digests.isdisjoint(part_digests):
            parts[part_digests] = embedding
            digests |= part_digests
        elif not part_digests <= digests:
            raise InputError(
                f"speaker {name!r}: two summed enrollments share some of their recordings and cannot be merged; "
                "enroll the recordings into one of the models"
            )
    return EnrolledSpeaker(parts)


def apply_changes(speakers: Mapping[str, EnrolledSpeaker], changes: Iterable[Change]) -> dict[str, EnrolledSpeaker]:
    """Return a copy of `speakers` with `changes` applied in order."""
    result = dict(speakers)
    for name, addition in changes:
        if addition is None:
            result.pop(name, None)
        else:
            result[name] = merge_speakers(name, result.get(name, EnrolledSpeaker()), addition)
    return result
