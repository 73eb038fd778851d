"""Embedding many recordings in parallel, and collecting the errors of those that cannot be used."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from speakerlab._utils.errors import InputError
from speakerlab._utils.files import StrPath
from speakerlab._utils.parallel import run_parallel
from speakerlab.audio.decoding import convert_array, load_audio
from speakerlab.audio.sound import Sound
from speakerlab.corpora.corpus import Recording
from speakerlab.recognition.background import Background
from speakerlab.recognition.embedding import Bands, Embedding, sum_embeddings
from speakerlab.recognition.speakers import EnrolledSpeaker

type Audio = StrPath | np.ndarray | Sound | Recording

RECORDINGS_PER_JOB = 8
MAX_UNSUMMED_BATCH_SIZE = 2000  # bounds the memory, since an embedding takes about 100 kB


def load_sound(source: Audio, sample_rate_hz: float | None = None, mix_channels: bool = False) -> Sound:
    """Return `source` as a `Sound`. An array needs `sample_rate_hz`; `mix_channels` allows a speaker per channel."""
    channel: Any = "mix" if mix_channels else None
    if isinstance(source, Sound):
        return source
    if isinstance(source, Recording):
        return source.load()
    if isinstance(source, str | os.PathLike):
        return load_audio(source, channel=channel)
    if sample_rate_hz is None:
        raise InputError("an array of samples needs its sample_rate_hz")
    return convert_array(source, sample_rate_hz, channel)


def extract_enrollment(
    background: Background,
    sources: Sequence[Any],
    sample_rate_hz: float | None,
    known_digests: frozenset[str],
    batch_size: int,
) -> tuple[EnrolledSpeaker, list[InputError]]:
    """Embed those of one speaker's `sources` that are not in `known_digests`, and collect the errors.

    `batch_size` counts the recordings of all speakers. Above `MAX_UNSUMMED_BATCH_SIZE`, the embeddings are summed.
    """
    parts, errors, digests = dict[frozenset[str], Embedding](), [], set[str]()
    for source in sources:
        try:
            sound = load_sound(source, sample_rate_hz)
            if (digest := sound.digest()) not in known_digests and digest not in digests:
                parts[frozenset([digest])] = background.extract_embedding(sound)
                digests.add(digest)
        except InputError as error:
            errors.append(error.with_traceback(None))
        if parts and batch_size > MAX_UNSUMMED_BATCH_SIZE:
            parts = {frozenset(digests): sum_embeddings(parts.values())}
    return EnrolledSpeaker(parts), errors


def extract_test_embeddings(
    background: Background, sources: Sequence[Audio | Embedding], sample_rate_hz: float | None, bands_if_wide: Bands
) -> list[Embedding | InputError]:
    """Return each source's embedding, or the error that explains why it has none."""
    if all(isinstance(source, Embedding) for source in sources):
        return _extract_block(background, sources, sample_rate_hz, bands_if_wide)
    # A `Recording` makes its path absolute, which a worker in another directory needs.
    sources = [Recording(Path(s), "") if isinstance(s, str | os.PathLike) else s for s in sources]
    blocks = [sources[start : start + RECORDINGS_PER_JOB] for start in range(0, len(sources), RECORDINGS_PER_JOB)]
    jobs = [(background, block, sample_rate_hz, bands_if_wide) for block in blocks]
    return [result for results in run_parallel(_extract_block, jobs, "embedding") for result in results]


def _extract_block(
    background: Background, sources: Sequence[Audio | Embedding], sample_rate_hz: float | None, bands_if_wide: Bands
) -> list[Embedding | InputError]:
    results: list[Embedding | InputError] = []
    for source in sources:
        try:
            if not isinstance(source, Embedding):
                source = background.extract_embedding(load_sound(source, sample_rate_hz), bands_if_wide)
            results.append(source)
        except InputError as error:
            results.append(error.with_traceback(None))
    return results
