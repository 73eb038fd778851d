"""The interface of a speaker-recognition system, and the feature extraction that systems share."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from speakerlab._utils.errors import InputError
from speakerlab._utils.files import StrPath, compute_file_digest
from speakerlab._utils.parallel import run_parallel
from speakerlab.audio.sound import Sound
from speakerlab.corpora.corpus import Corpus, Recording
lazy from speakerlab.models.classifier import pool_frame_scores
lazy from speakerlab.models.mce import compute_misclassification
lazy from speakerlab.systems.serialization import load_system, save_system

type Audio = Sound | Recording | StrPath
type FrontEnd = Callable[[Sound], np.ndarray]

MIN_FRAME_COUNT = 10  # per enrolled speaker
MIN_EXCERPT_S = 0.01  # a shorter remainder of the duration limit is not read


class System(ABC):
    """A recipe for a speaker recognizer. A subclass implements `_fit` and `score`.

    `enroll` returns a fitted copy and leaves the recipe unchanged. The attributes that `_fit` assigns are the
    fitted state, which `save` writes.

    Attributes
    ----------
    speakers : list of str
        The enrolled speakers, in the order of the columns of `score`. Set before `_fit` is called.
    is_calibrated : bool
        Whether scores are natural-log likelihood ratios.
    has_absolute_scores : bool
        Whether scores of different recordings are comparable, as cosines are and likelihoods are not.
    speaker_attributes : tuple of str
        The fitted attributes whose arrays have one independent row per speaker. If there are any, speakers can be
        added and removed without retraining the others.
    """

    speakers: list[str]
    is_calibrated = False
    has_absolute_scores = False
    speaker_attributes: ClassVar[tuple[str, ...]] = ()
    _fitted_names: tuple[str, ...] = ()

    def enroll(self, corpus: Corpus, seconds: float | None = None, seed: int = 0) -> Self:
        """Return a copy that is fitted to the recordings with the role "enroll".

        Parameters
        ----------
        corpus : Corpus
        seconds : float, optional
            Audio to use per speaker. None uses all of it.
        seed : int
            Seeds the training.
        """
        speakers = corpus.enrolment.speakers
        if not speakers:
            raise InputError(f"{corpus.name}: no recording has the role enroll")
        enrolled = copy(self)
        # `_fit` may fill a container that `__init__` created, which must not be shared with the recipe.
        vars(enrolled).update({name: copy(v) for name, v in vars(self).items() if isinstance(v, list | dict | set)})
        enrolled.speakers = speakers
        enrolled._fit(corpus, seconds, seed)
        parameters = vars(self)
        enrolled._assign_fitted(
            {name: v for name, v in vars(enrolled).items() if name not in parameters or _differs(v, parameters[name])}
        )
        return enrolled

    @abstractmethod
    def _fit(self, corpus: Corpus, seconds: float | None, seed: int) -> None:
        """Assign the fitted attributes, from ``corpus.enrolment`` and optionally ``corpus.background``."""

    def _fit_speakers(self, corpus: Corpus, seconds: float | None, seed: int) -> None:
        """Assign only `speaker_attributes`. A system that also fits a shared model overrides this to keep it."""
        self._fit(corpus, seconds, seed)

    @abstractmethod
    def score(self, sounds: Sequence[Sound]) -> np.ndarray:
        """Return scores of shape (n_sounds, n_speakers). The highest wins; a sound without speech scores ``-inf``."""

    def score_claims(self, sounds: Sequence[Sound]) -> np.ndarray:
        """Return the scores that verification uses, of shape (n_sounds, n_speakers); by default, `score`."""
        return self.score(sounds)

    def decide(self, sounds: Sequence[Audio]) -> list[str | None]:
        """Return the best-scoring speaker of each sound or audio file, or None where it has no speech."""
        scores = self.score(load_sounds(sounds))
        return [self.speakers[row.argmax()] if np.isfinite(row.max()) else None for row in scores]

    def get_state(self) -> dict[str, Any]:
        """Return the fitted attributes by name.

        Override this and `set_state` if they hold more than numbers, text, arrays, containers and speakerlab's
        own estimators.
        """
        return {name: getattr(self, name) for name in self._fitted_names}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Assign the fitted attributes in `state`, as `get_state` returned them."""
        self._assign_fitted(state)

    def _assign_fitted(self, attributes: Mapping[str, Any]) -> None:
        vars(self).update(attributes)
        self._fitted_names = tuple(sorted({*self._fitted_names, *attributes} - {"_fitted_names"}))

    def save(self, path: StrPath) -> None:
        """Write the enrolled system as JSON and arrays. A file that is not a model is never replaced."""
        save_system(self, path)

    @staticmethod
    def load(path: StrPath, recipe: System | None = None) -> System:
        """Read a saved system. Nothing that the file names is imported or run.

        Parameters
        ----------
        path : path-like
        recipe : System, optional
            The system that was enrolled. Required if it includes code from outside speakerlab.

        Raises
        ------
        InputError
            If the file is damaged, or the system no longer scores a test signal as it did when it was saved.
        """
        return load_system(path, recipe)


def _differs(value: Any, original: Any) -> bool:
    """Return whether `value` is neither `original` nor an unmodified shallow copy of it."""
    if type(value) is not type(original) or not isinstance(value, list | dict | set):
        return value is not original
    items, original_items = ([*v, *v.values()] if isinstance(v, dict) else list(v) for v in (value, original))
    return len(items) != len(original_items) or any(map(operator.is_not, items, original_items, strict=True))


def load_sounds(sources: Iterable[Audio]) -> list[Sound]:
    """Decode the recordings and paths among `sources`."""
    return [source if isinstance(source, Sound) else source.load() for source in resolve_sources(sources)]


def resolve_sources(sources: Iterable[Audio]) -> list[Sound | Recording]:
    """Turn paths into recordings, which any worker can load, and raise `InputError` for what is not audio."""
    if isinstance(sources, Sound | Recording | str | os.PathLike):
        raise InputError(f"expected a list of sounds or paths, not one {type(sources).__name__}; put it in a list")
    resolved = []
    for source in sources:
        if not isinstance(source, Sound | Recording | str | os.PathLike):
            raise InputError(f"expected a Sound or a path, not {type(source).__name__}")
        resolved.append(source if isinstance(source, Sound | Recording) else Recording(Path(source), ""))
    return resolved


def compute_recording_digests(recordings: Sequence[Recording]) -> list[str]:
    """Return each `Recording.compute_digest`, reading a file once however many segments it has."""
    file_digests = {path: compute_file_digest(path) for path in {recording.path for recording in recordings}}
    return [file_digests[recording.path] + recording.selector for recording in recordings]


def load_speech(recordings: Sequence[Recording], seconds: float | None) -> list[Sound]:
    """Decode `recordings` in order, up to a total duration of `seconds`; with None, all of them."""
    sounds: list[Sound] = []
    for recording in recordings:
        remaining_s = None if seconds is None else seconds - sum(sound.duration_s for sound in sounds)
        if remaining_s is None or remaining_s > MIN_EXCERPT_S:
            sounds.append(recording.load(remaining_s))
    return sounds


def extract_speaker_frames(
    recordings: Sequence[Recording], front_end: FrontEnd, seconds: float | None = None
) -> np.ndarray:
    """Concatenate the feature frames of one speaker's recordings.

    Parameters
    ----------
    recordings : sequence of Recording
    front_end : callable
        Maps a `Sound` to an array of shape (n_frames, n_features).
    seconds : float, optional
        Total audio to read. None reads all of it.

    Returns
    -------
    frames : ndarray of shape (n_frames, n_features)
    """
    parts = [np.asarray(front_end(sound)) for sound in load_speech(recordings, seconds)]
    if any(part.ndim != 2 for part in parts) or len({part.shape[1] for part in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts[:3])
        raise InputError(f"a front end must return shape (n_frames, n_features), but this one returned {shapes}")
    if (frame_count := sum(map(len, parts))) < MIN_FRAME_COUNT:
        raise InputError(
            f"speaker {recordings[0].speaker!r} has {frame_count} speech frames in {len(recordings)} recording(s), "
            f"starting with {recordings[0].name}; the minimum is {MIN_FRAME_COUNT}"
        )
    for recording, part in zip(recordings, parts):
        if not np.isfinite(part).all():
            raise InputError(f"{recording.name}: the front end returned NaN or infinity")
    return np.concatenate(parts)


def extract_corpus_frames(corpus: Corpus, front_end: FrontEnd, seconds: float | None = None) -> list[np.ndarray]:
    """Return `extract_speaker_frames` for each of ``corpus.speakers``."""
    return run_parallel(
        extract_speaker_frames, [(group, front_end, seconds) for group in corpus.by_speaker().values()], "features"
    )


class FrameSystem(System):
    """A system that scores each frame and then pools the frames by `decision`; see `pool_frame_scores`."""

    decision: str

    @abstractmethod
    def frame_scores(self, sounds: Sequence[Sound]) -> list[np.ndarray]:
        """Return, for each sound, log-likelihoods of shape (n_speakers, n_frames)."""

    def score(self, sounds: Sequence[Audio]) -> np.ndarray:
        return self._pool(self.frame_scores(load_sounds(sounds)), self.decision)

    def score_claims(self, sounds: Sequence[Sound]) -> np.ndarray:
        """Return mean log-likelihoods per frame, which unlike votes do not depend on the other speakers."""
        return self._pool(self.frame_scores(sounds), "sum")

    def _pool(self, frame_scores: list[np.ndarray], decision: str) -> np.ndarray:
        pooled = np.full((len(frame_scores), len(self.speakers)), -np.inf)
        for row, scores in zip(pooled, frame_scores):
            if scores.size:
                row[:] = pool_frame_scores(scores, decision)
        return pooled

    def confidence(self, sounds: Sequence[Audio]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return each sound's best speaker, and the statistics of the thesis's two rejection rules.

        Returns
        -------
        speaker_indices : ndarray of shape (n_sounds,)
        statistics : dict of ndarray of shape (n_sounds,)
            "score" is that speaker's mean log-likelihood (§3.1). "margin" is ``−d``, the excess over the best
            competitor's (§3.2.3). Both are ``-inf`` without speech.
        """
        frame_scores = self.frame_scores(load_sounds(sounds))
        indices, means = self._pool(frame_scores, self.decision).argmax(1), self._pool(frame_scores, "sum")
        has_speech = np.isfinite(means[:, 0])
        margins = -compute_misclassification(np.where(has_speech[:, None], means, 0), indices, np.inf)[0]
        scores = means[np.arange(len(means)), indices]
        return indices, {"score": scores, "margin": np.where(has_speech, margins, -np.inf)}

    def decide(self, sounds: Sequence[Audio], threshold: float = -np.inf, rule: str = "margin") -> list[str | None]:
        """Return the speaker of each sound, or None where the `confidence` of `rule` is not above `threshold`."""
        indices, statistics = self.confidence(sounds)
        if rule not in statistics:
            raise InputError(f"rule is 'score' or 'margin', not {rule!r}")
        return [self.speakers[i] if value > threshold else None for i, value in zip(indices, statistics[rule])]
