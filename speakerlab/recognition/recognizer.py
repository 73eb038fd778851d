"""A speaker recognizer for your own recordings: enroll, identify, verify, save and load."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from speakerlab._utils.archive import lock_model
from speakerlab._utils.errors import InputError, NoSpeechError
from speakerlab._utils.files import StrPath
from speakerlab._utils.parallel import run_parallel
from speakerlab._utils.text import get_natural_sort_key, normalize_name
from speakerlab.audio.sound import Sound
from speakerlab.corpora.corpus import Corpus, Recording
from speakerlab.recognition.background import Background
from speakerlab.recognition.decision import Status, Verdict, decide_claim, decide_identity, normalize_by_competitors
from speakerlab.recognition.embedding import BANDS, Band, Embedding, stack_embeddings
from speakerlab.recognition.extraction import Audio, extract_enrollment, extract_test_embeddings, load_sound
from speakerlab.recognition.serialization import (
    StoredModel,
    read_model,
    resolve_background,
    validate_false_accept_rate,
    write_model,
)
from speakerlab.recognition.speakers import Change, EnrolledSpeaker, apply_changes, merge_speakers

MIN_ENROLLMENT_S = 1.0
BATCH_SIZE = 256  # test recordings whose embeddings are in memory at once


class SpeakerRecognizer:
    """Names the speaker of a recording, or answers "unknown".

    Audio is a path, a `Sound`, or an array together with `sample_rate_hz`.

    Parameters
    ----------
    stranger_share : float
        The maximum fraction of impostors to accept (the false accept rate).
    background : Background or path, optional
        A background model, or any model file to take it from. By default, the one in the package.
    embedding : str or path, optional
        "campplus" or an ONNX file, to use a pretrained network instead of the package's own.

    Examples
    --------
    >>> recognizer = SpeakerRecognizer()
    >>> recognizer.enroll("speaker 1", ["monday.m4a", "tuesday.wav"])  # doctest: +SKIP
    >>> recognizer.identify("who.mp3").speaker  # doctest: +SKIP
    """

    def __init__(
        self,
        stranger_share: float = 0.05,
        background: Background | StrPath | None = None,
        embedding: StrPath | None = None,
    ) -> None:
        self.stranger_share = stranger_share
        self.background = resolve_background(background, embedding)
        self._enrolled: dict[str, EnrolledSpeaker] = {}
        self._path: Path | None = None
        self._changes: list[Change] = []  # since it was loaded from or saved to that path
        self._galleries: dict[Band, tuple[np.ndarray, Any]] = {}

    @property
    def stranger_share(self) -> float:
        """The maximum fraction of impostors to accept."""
        return self._false_accept_rate

    @stranger_share.setter
    def stranger_share(self, rate: float) -> None:
        self._false_accept_rate = validate_false_accept_rate(rate)

    @property
    def speakers(self) -> list[str]:
        """The enrolled speakers' names, sorted."""
        return sorted(self._enrolled, key=get_natural_sort_key)

    @property
    def enrolled_speakers(self) -> Mapping[str, EnrolledSpeaker]:
        """A read-only view of the enrollments, by name."""
        return MappingProxyType(self._enrolled)

    def select_speakers(self, names: Iterable[str]) -> Self:
        """Return a new recognizer in which only `names` are enrolled."""
        selection = type(self)(self.stranger_share, self.background)
        selection._enrolled = {name: self._enrolled[name] for name in map(self._require_enrolled, names)}
        return selection

    def enroll(self, speaker: str, recordings: Audio | Iterable[Audio], sample_rate_hz: float | None = None) -> None:
        """Enroll a new speaker, or add to a known one. If any recording is unusable, nothing changes.

        Parameters
        ----------
        speaker : str
        recordings : audio, or an iterable of audio
        sample_rate_hz : float, optional
            The rate of arrays.

        Raises
        ------
        NoSpeechError
            If a recording has no speech, or the speaker has less than 1 s in all.
        InputError
            If a recording cannot be read.
        """
        is_single = isinstance(recordings, str | os.PathLike | np.ndarray | Sound | Recording)
        sources = [recordings] if is_single else list(recordings)  # type: ignore[arg-type]
        name = _validate_name(speaker)
        known_digests = self._get_speaker(name).digests
        addition, errors = extract_enrollment(self.background, sources, sample_rate_hz, known_digests, len(sources))
        if errors:
            raise errors[0]
        self._add(name, addition)

    def enroll_corpus(self, corpus: Corpus) -> list[InputError]:
        """Enroll the "enroll" recordings of `corpus` or, without roles, all. Return the errors of those left out."""
        groups = corpus.filter_recordings(lambda recording: recording.role in ("", "enroll")).by_speaker()
        if not groups:
            raise InputError(f"{corpus.name}: no recording has the role enroll")
        names, batch_size = [_validate_name(name) for name in groups], sum(map(len, groups.values()))
        jobs = [
            (self.background, group, None, self._get_speaker(name).digests, batch_size)
            for name, group in zip(names, groups.values())
        ]
        errors = []
        results = run_parallel(extract_enrollment, jobs, "enrolling")
        for name, group, (addition, speaker_errors) in zip(names, groups.values(), results):
            try:
                if addition.parts:
                    self._add(name, addition)
            except InputError as error:
                speaker_errors.append(type(error)(f"{group[0].name}: {error}", path=group[0].path))
            for speaker_error in speaker_errors:
                speaker_error.speaker = name
            errors += speaker_errors
        return errors

    def remove(self, speaker: str) -> None:
        """Remove an enrolled speaker."""
        name = self._require_enrolled(speaker)
        del self._enrolled[name]
        self._record_change(name, None)

    def _add(self, name: str, addition: EnrolledSpeaker) -> None:
        merged = merge_speakers(name, self._get_speaker(name), addition)
        if (speech_s := merged.embedding.speech_s) < MIN_ENROLLMENT_S:
            raise NoSpeechError(
                f"speaker {name!r} has {speech_s:.1f} s of speech; the minimum is {MIN_ENROLLMENT_S:g} s",
                speaker=name,
            )
        self._enrolled[name] = merged
        self._record_change(name, addition)

    def _record_change(self, name: str, addition: EnrolledSpeaker | None) -> None:
        self._changes.append((name, addition))
        self._galleries = {}

    def _get_speaker(self, name: str) -> EnrolledSpeaker:
        return self._enrolled.get(name, EnrolledSpeaker())

    def _require_enrolled(self, speaker: str) -> str:
        if (name := _validate_name(speaker)) not in self._enrolled:
            raise InputError(f"nobody called {name!r} is enrolled")
        return name

    def identify(self, recording: Audio, sample_rate_hz: float | None = None) -> Verdict:
        """Decide which enrolled speaker, if any, speaks in `recording`. Unreadable audio raises `InputError`."""
        return next(self.identify_all([load_sound(recording, sample_rate_hz)]))

    def verify(self, speaker: str, recording: Audio, sample_rate_hz: float | None = None) -> Verdict:
        """Decide whether `recording` is of `speaker`. The verdict is true only for a match."""
        return next(self.verify_all([load_sound(recording, sample_rate_hz)], [[speaker]]))

    def identify_all(
        self, recordings: Sequence[Audio | Embedding], sample_rate_hz: float | None = None
    ) -> Iterator[Verdict]:
        """Yield a verdict for each recording. An unreadable one gets the status "error"."""
        names = self.speakers
        for row in self._iterate_scores(recordings, sample_rate_hz, len(names), score_independently=False):
            yield row if isinstance(row, Verdict) else decide_identity(names, *row)

    def verify_all(
        self,
        recordings: Sequence[Audio | Embedding],
        claims: Sequence[Sequence[str]],
        score_independently: bool = False,
    ) -> Iterator[Verdict]:
        """For each recording in turn, yield a verdict on each speaker that it is claimed to be.

        Parameters
        ----------
        recordings : sequence of audio
        claims : sequence of sequence of str
            The claimed speakers of each recording.
        score_independently : bool
            Score each speaker as if no other were enrolled.
        """
        names = self.speakers
        indices = {name: index for index, name in enumerate(names)}
        indices |= {claim: indices[self._require_enrolled(claim)] for claim in set().union(*claims)}
        for group, row in zip(claims, self._iterate_scores(recordings, None, 1, score_independently)):
            for index in map(indices.__getitem__, group):
                yield row if isinstance(row, Verdict) else decide_claim(names[index], row[0][index], row[1][index])

    def timeline(
        self, recording: Audio, sample_rate_hz: float | None = None, window_s: float = 2.0, hop_s: float = 0.5
    ) -> list[tuple[float, Verdict]]:
        """Identify a sliding window of `window_s` every `hop_s`, and return each center time in seconds and verdict."""
        if not (window_s > 0 and hop_s > 0):
            raise InputError(f"window_s and hop_s must be positive, not {window_s} and {hop_s}")
        sound = load_sound(recording, sample_rate_hz, mix_channels=True)
        starts_s = np.arange(0, max(sound.duration_s - window_s, 0) + 1e-9, hop_s)
        verdicts = self.identify_all([sound.cut(start_s, start_s + window_s) for start_s in starts_s])
        return [(float(start_s + window_s / 2), verdict) for start_s, verdict in zip(starts_s, verdicts)]

    def _iterate_scores(
        self, recordings: Sequence[Any], sample_rate_hz: float | None, candidate_count: int, score_independently: bool
    ) -> Iterator[Any]:
        """Yield each recording's scores and thresholds, or the `Verdict` that says why it has none."""
        if not self._enrolled:
            raise InputError("nobody is enrolled yet")
        is_wideband = all(speaker.embedding.is_wideband for speaker in self._enrolled.values())
        for start in range(0, len(recordings), BATCH_SIZE):
            batch, bands = recordings[start : start + BATCH_SIZE], (Band.WIDE,) if is_wideband else BANDS
            results = extract_test_embeddings(self.background, batch, sample_rate_hz, bands)
            tests = [result for result in results if isinstance(result, Embedding)]
            rows = zip(*self._score(tests, candidate_count, score_independently))
            for result in results:
                status = Status.NO_SPEECH if isinstance(result, NoSpeechError) else Status.ERROR
                yield next(rows) if isinstance(result, Embedding) else Verdict(status, message=str(result))

    def _score(
        self, tests: list[Embedding], candidate_count: int, score_independently: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return scores and thresholds ``(n_tests, n_enrolled)``. A pair uses the wide band only if both have it."""
        scores, thresholds = np.zeros((2, len(tests), len(self._enrolled)))
        for band in (Band.NARROW, Band.WIDE):
            if not (rows := [index for index, test in enumerate(tests) if band in test.sums]):
                continue
            columns, gallery = self._get_gallery(band)
            if len(columns):
                means, speech_s = stack_embeddings([tests[index] for index in rows], band)
                cells = np.ix_(np.array(rows), columns)
                scores[cells], thresholds[cells] = self.background.scorers[band].score(
                    gallery, means, speech_s, self.stranger_share, candidate_count, score_independently
                )
        return scores if score_independently else normalize_by_competitors(scores), thresholds

    def _get_gallery(self, band: Band) -> tuple[np.ndarray, Any]:
        """Return the indices of the speakers who can be compared in `band`, and the scorer's form of them."""
        if band not in self._galleries:
            embeddings = [self._enrolled[name].embedding for name in self.speakers]
            columns = np.flatnonzero([band == Band.NARROW or embedding.is_wideband for embedding in embeddings])
            usable, scorer = [embeddings[index] for index in columns], self.background.scorers[band]
            self._galleries[band] = columns, usable and scorer.prepare_gallery(*stack_embeddings(usable, band))
        return self._galleries[band]

    def save(self, path: StrPath, replace: bool = False) -> None:
        """Write the model atomically.

        Parameters
        ----------
        path : path
            If it holds a model, this recognizer's enrollments and removals are applied to that model, so several
            programs can enroll at once. Any other file is refused.
        replace : bool
            Discard the speakers of the model at `path`.
        """
        path = Path(path).resolve()
        with lock_model(path):
            speakers = self._enrolled
            if path.exists() and (stored := read_model(path)) and not replace:
                if stored.background.digest != self.background.digest:
                    raise InputError(f"{path}: it has another background model, so the two cannot be merged")
                removals = [change for change in self._changes if change[1] is None]
                changes = self._changes if path == self._path else [*removals, *speakers.items()]
                speakers = apply_changes(stored.speakers, changes)
            write_model(path, StoredModel(self.background, self.stranger_share, speakers))
        self._enrolled, self._path, self._changes, self._galleries = speakers, path, [], {}

    @classmethod
    def load(cls, path: StrPath, embedding: StrPath | None = None) -> Self:
        """Open a model file. It holds its own background model, so a format-2 file scores as it did when saved.

        Parameters
        ----------
        path : path
        embedding : path, optional
            The current location of the model's ONNX file, if it has moved.
        """
        stored = read_model(path)
        recognizer = cls(stored.false_accept_rate, stored.background, embedding)
        recognizer._enrolled, recognizer._path = dict(stored.speakers), Path(path).resolve()
        return recognizer


def _validate_name(speaker: str) -> str:
    if not isinstance(speaker, str) or not normalize_name(speaker):
        raise InputError(f"a speaker's name must be non-empty text, not {speaker!r}")
    return normalize_name(speaker)
