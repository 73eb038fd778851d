"""From scores and thresholds to verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np


class Status(StrEnum):
    """The outcome for one recording."""

    MATCH = "match"
    UNKNOWN = "unknown"
    NO_SPEECH = "no_speech"
    ERROR = "error"

    __repr__ = str.__repr__


@dataclass(frozen=True)
class Verdict:
    """The answer for one recording. It is true only for a match.

    Attributes
    ----------
    status : {"match", "unknown", "no_speech", "error"}
    speaker : str or None
        The name, only for a match.
    closest : str or None
        The best-scoring speaker, or the claimed one.
    score : float or None
        The natural-log likelihood ratio of `closest`.
    threshold : float or None
        What `score` had to reach.
    scores : dict of float
        From `identify`, every enrolled speaker's score.
    message : str
        Why there is no score.
    """

    status: str
    speaker: str | None = None
    closest: str | None = None
    score: float | None = None
    threshold: float | None = None
    scores: dict[str, float] = field(default_factory=dict, repr=False)
    message: str = ""

    def __bool__(self) -> bool:
        return self.status == Status.MATCH


def decide_claim(name: str, score: float, threshold: float, scores: dict[str, float] | None = None) -> Verdict:
    """Return a match with `name` if `score` reaches `threshold`, and otherwise "unknown"."""
    status, speaker = (Status.MATCH, name) if score >= threshold else (Status.UNKNOWN, None)
    return Verdict(status, speaker, name, float(score), float(threshold), scores or {})


def decide_identity(names: Sequence[str], scores: np.ndarray, thresholds: np.ndarray) -> Verdict:
    """Decide the claim of the best-scoring speaker. `scores` and `thresholds` have shape (n_enrolled,)."""
    best = int(scores.argmax())
    return decide_claim(names[best], scores[best], thresholds[best], dict(zip(names, scores.tolist())))


def normalize_by_competitors(scores: np.ndarray) -> np.ndarray:
    """Weigh each speaker against an impostor and the better-scoring speakers: ``L / (1 + Σ L_better / (n − 1))``.

    Parameters
    ----------
    scores : ndarray of shape (n_tests, n_enrolled)
        Log-likelihood ratios. Neither their order nor each row's maximum changes.
    """
    order = np.argsort(-scores, axis=1, kind="stable")
    ranked = np.take_along_axis(scores, order, 1)
    competitor_scores = np.logaddexp.accumulate(ranked, axis=1)[:, :-1] - np.log(max(scores.shape[1] - 1, 1))
    # A tied speaker gets the same penalty as the one before it.
    ranked[:, 1:] -= np.maximum.accumulate(np.where(np.diff(ranked) < 0, np.logaddexp(0, competitor_scores), 0), axis=1)
    normalized = np.empty_like(scores)
    np.put_along_axis(normalized, order, ranked, 1)
    return normalized
