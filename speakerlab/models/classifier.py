"""One mixture for each class, each behind its own transform, all scored in one pass."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from speakerlab._kernels import log_sum_exp
from speakerlab._utils.errors import InputError
from speakerlab._utils.parallel import run_parallel
from speakerlab.models import conditioning, gaussians
from speakerlab.models.conditioning import CONSTANT_VARIANCE, FLOAT32_MAX_SCALE, FLOATS
from speakerlab.models.densities import Density, Partition, append_ones, multiply_columns
from speakerlab.models.ica import Whitening, compute_standard_normal_logpdf
from speakerlab.models.mixture import COVARIANCE_TYPES, GGMM, GMM, Mixture

DENSITIES = (*COVARIANCE_TYPES, "generalized")
CLASS_CONSTANT_VARIANCE = 1e-3  # of a feature that is constant in one class, as a fraction of its overall variance
FLOAT32_MAX_OFFSET = 1e4  # with larger offsets, W·x − b loses its accuracy to cancellation in float32
TIE_BREAKING_VOTES = 0.01  # divided among the classes by their likelihoods; too few to outweigh one frame


class ClassModels(NamedTuple):
    """``log p(x | c) = log p_c(s) + log|det W_c|`` with ``s = W_c·x − b_c``, for every class `c`.

    The mixtures model the first dimensions of `s`, and unit Gaussians the remaining ones.

    Attributes
    ----------
    mixtures : Mixture
        Stacked, with the class on the first axis.
    unmixing, offsets, log_dets : ndarray of shapes (classes, d, d), (classes, d, 1) and (classes, 1), optional
        ``W``, ``b`` and ``log|det W|``. None means ``s = x``.
    """

    mixtures: Mixture
    unmixing: np.ndarray | None = None
    offsets: np.ndarray | None = None
    log_dets: np.ndarray | None = None

    def translate(self, offset: np.ndarray) -> ClassModels:
        """Return the models of ``x + offset``, for an `offset` of shape ``(d,)``."""
        if self.unmixing is None or self.offsets is None:
            return self._replace(mixtures=self.mixtures._replace(means=self.mixtures.means + offset))
        return self._replace(offsets=self.offsets + self.unmixing @ offset[:, None])

    def select_dtype(self, dtype: DTypeLike) -> np.dtype:
        """Return `dtype`, or float64 if scoring in float32 would overflow or lose its accuracy to cancellation."""
        if self.unmixing is None or self.offsets is None:
            return self.mixtures.select_dtype(dtype)
        is_in_range = (
            np.abs(self.unmixing).max() < FLOAT32_MAX_SCALE and np.abs(self.offsets).max() < FLOAT32_MAX_OFFSET
        )
        return self.mixtures.select_dtype(dtype if is_in_range else float)

    def scorer(self, dtype: DTypeLike) -> ClassScorer:
        """Return a function from frames ``(n, d)`` to their log-likelihoods ``(classes, n)``, in nats."""
        return ClassScorer(self, self.mixtures.create_density(self.select_dtype(dtype)))


class ClassScorer:
    """The transforms of `ClassModels` and a `Density`, prepared for scoring many frames."""

    def __init__(self, models: ClassModels, density: Density) -> None:
        self.density, self.affine = density, None
        self.class_count, self.component_count, self.source_count = models.mixtures.means.shape
        if models.unmixing is not None and models.offsets is not None:
            self.affine = np.concatenate([models.unmixing, -models.offsets], axis=-1, dtype=density.dtype)
            self.log_dets = np.asarray(models.log_dets, density.dtype)

    def transform(self, columns: np.ndarray, partition: Partition | None = None) -> tuple[np.ndarray, Any]:
        """Map ``[x, 1]`` ``(d + 1, n)`` to the sources that the mixtures model, and the other sources' log-density."""
        assert self.affine is not None
        sources = multiply_columns(self.affine, columns, partition)
        kept, dropped = sources[..., : self.source_count, :], sources[..., self.source_count :, :]
        return kept, compute_standard_normal_logpdf(dropped) if dropped.size else 0.0

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        log_likelihoods = np.empty((self.class_count, len(frames)), self.density.dtype)
        for block in gaussians.iterate_blocks(len(frames), self.class_count * self.component_count):
            sources, dropped_log_density = frames[block].T, 0.0
            if self.affine is not None:
                sources, dropped_log_density = self.transform(append_ones(sources.astype(self.density.dtype, "C")))
            log_likelihoods[:, block] = log_sum_exp(self.density(sources)) + dropped_log_density
        return log_likelihoods if self.affine is None else log_likelihoods + self.log_dets


def pool_frame_scores(log_likelihoods: np.ndarray, decision: str, log_priors: ArrayLike = 0.0) -> np.ndarray:
    """Reduce the `log_likelihoods` ``(classes, n_frames)`` of one sequence to one score for each class.

    With `decision` "sum", the score is the Bayes rule's ``(Σ log p(x | c) + log P(c)) / n_frames``. With "vote", it
    is the fraction of frames that the class wins, with ties broken by the former.
    """
    _validate_decision(decision)
    frame_count = log_likelihoods.shape[1]
    mean_scores = (log_likelihoods.sum(1, dtype=float) + log_priors) / frame_count
    if decision == "sum":
        return mean_scores
    winners = (log_likelihoods + np.reshape(log_priors, (-1, 1)) / frame_count).argmax(0)
    votes = np.bincount(winners, minlength=len(mean_scores)) + TIE_BREAKING_VOTES * softmax(mean_scores)
    return votes / (frame_count + TIE_BREAKING_VOTES)


def _validate_decision(decision: str) -> None:
    if decision not in ("sum", "vote"):
        raise InputError(f"decision must be 'sum' or 'vote', not {decision!r}")


def create_regularized_ggmm(n_components: int = 1) -> GGMM:
    """Create a GGMM with a strong prior on its shapes.

    ICA selects the directions in which the training frames are least Gaussian, and overlapping frames are
    correlated, so the training frames underestimate the shapes of new frames.
    """
    return GGMM(n_components, shape=1.8, prior_frames=2000, max_iter=10)


def _fit_class(
    frames: np.ndarray, mixture: GMM, basis: Whitening | None, constant_variance: np.ndarray
) -> tuple[GMM, Whitening | None]:
    if basis is None:
        return mixture.fit(frames, constant_variance=constant_variance), None
    sources = basis.fit(frames, constant_variance=constant_variance).transform(frames)
    sources[:, basis.rank_ :] = 0  # these hold only rounding error, and are modeled as the basis scaled them
    return mixture.fit(sources, constant_variance=1.0), basis


class MixtureClassifier(ClassifierMixin, BaseEstimator):
    """Maximum-likelihood classification of vectors or sequences.

    `X` is an array ``(n_samples, n_features)``, or a list of sequences ``(n_frames, n_features)`` with
    one label each.

    Parameters
    ----------
    n_components : int
        Of each class's mixture.
    density : {"diag", "spherical", "full", "generalized"}
        The `covariance_type` of a `GMM`, or "generalized" for a `GGMM`.
    basis : Whitening, RandomRotation, FastICA or InfomaxICA, optional
        A copy is fitted to each class.
    decision : {"sum", "vote"}
        See `pool_frame_scores`.
    priors : array_like of shape (n_classes,), optional
        Of the classes in sorted order; equal by default.
    random_state : int, RandomState or None

    Attributes
    ----------
    models_ : ClassModels
        Of the data minus `centre_`.
    centre_ : ndarray of shape (n_features,)
    mixtures_, bases_ : tuple
        Each class's estimators after maximum likelihood.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        density: str = "diag",
        basis: Whitening | None = None,
        decision: str = "sum",
        priors: ArrayLike | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.density = density
        self.basis = basis
        self.decision = decision
        self.priors = priors
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit one model to the samples of each label in `y` ``(n_samples,)``."""
        frames, class_sizes, _ = self._prepare_training_frames(X, y)
        self.models_ = self._fit_maximum_likelihood(np.split(frames, np.cumsum(class_sizes)[:-1]))
        return self

    def _prepare_training_frames(self, X: Any, y: ArrayLike) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return one centered copy of the frames sorted by class, each class's frame count, and if X is sequences."""
        if self.density not in DENSITIES:
            raise InputError(f"density must be one of {DENSITIES}, not {self.density!r}")
        _validate_decision(self.decision)
        samples, lengths = self._validate_samples(X, reset=True)
        labels = self._encode_labels(y)
        check_consistent_length(lengths, labels)
        order = np.argsort(labels, kind="stable")
        frames = self._concatenate([samples[i] for i in order] if isinstance(samples, list) else samples[order])
        self.centre_, sizes = conditioning.estimate_center(frames), np.bincount(labels, lengths).astype(int)
        if any(conditioning.is_lost_by_centering(x, self.centre_) for x in np.split(frames, np.cumsum(sizes)[:-1])):
            frames = frames.astype(float)
        frames -= self.centre_
        variances = conditioning.estimate_variance(frames)
        self._constant_variance = np.where(variances > 0, CLASS_CONSTANT_VARIANCE * variances, CONSTANT_VARIANCE)
        return frames, sizes, bool(lengths.max() > 1)

    def _encode_labels(self, y: ArrayLike) -> np.ndarray:
        """Set `classes_` and `log_priors_`, and return each sample's class index."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = column_or_1d(y, warn=True)
        # Tiled, because one sequence for each class does not indicate a regression target here.
        if (kind := type_of_target(np.tile(y, 2), "y", raise_unknown=True)) not in ("binary", "multiclass"):
            raise InputError(f"Unknown label type: {kind}. Labels must be integers or strings.")
        self.classes_, labels = np.unique(y, return_inverse=True)
        priors = np.ones(len(self.classes_)) if self.priors is None else np.asarray(self.priors, float)
        if priors.shape != self.classes_.shape or not ((priors > 0) & np.isfinite(priors)).all():
            raise InputError(f"priors must be {len(self.classes_)} positive numbers, one for each class")
        self.log_priors_ = np.log(priors / priors.sum())
        return labels

    def _fit_maximum_likelihood(self, class_frames: list[np.ndarray]) -> ClassModels:
        mixture = create_regularized_ggmm() if self.density == "generalized" else GMM(covariance_type=self.density)
        seed = check_random_state(self.random_state).randint(2**31)
        mixture.set_params(n_components=self.n_components, random_state=seed)
        jobs = [(x, clone(mixture), self.basis and clone(self.basis), self._constant_variance) for x in class_frames]
        self.mixtures_, self.bases_ = zip(*run_parallel(_fit_class, jobs))
        mixtures = Mixture.stack([fitted.mixture_ for fitted in self.mixtures_])
        if self.basis is None:
            return ClassModels(mixtures)
        parts = zip(*((b.unmixing_, (b.unmixing_ @ b.mean_)[:, None], [b.log_det_]) for b in self.bases_))
        return ClassModels(mixtures, *map(np.array, parts))

    def _validate_samples(self, X: Any, reset: bool) -> tuple[np.ndarray | list[np.ndarray], np.ndarray]:
        """Return `X` as an array of vectors or a list of sequences, and the frame count of each sample."""
        is_list = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim in (1, 3))
        if not (is_list and len(X) and np.ndim(X[0]) == 2):
            frames = validate_data(self, X, dtype=FLOATS, reset=reset)
            return frames, np.ones(len(frames), int)
        sequences = [np.asarray(sequence) for sequence in X]
        for index, sequence in enumerate(sequences):
            if sequence.ndim != 2 or not len(sequence):
                raise InputError(f"sequence {index} has shape {sequence.shape}; expected (n_frames ≥ 1, n_features)")
            try:  # compares the number of features, and the names and order of a table's columns
                validate_data(self, X[index], reset=reset and index == 0, skip_check_array=True)
            except ValueError as error:
                raise InputError(f"sequence {index}: {error}") from None
        return sequences, np.array([len(sequence) for sequence in sequences])

    def _concatenate(self, samples: np.ndarray | list[np.ndarray]) -> np.ndarray:
        if isinstance(samples, list):
            samples = check_array(np.concatenate(samples), dtype=FLOATS, estimator=self, input_name="X")
        return conditioning.promote_large_values(np.ascontiguousarray(samples))

    def frame_scores(self, X: Any) -> list[np.ndarray]:
        """Return, for each sample, the log-likelihoods of its frames, ``(n_classes, n_frames)``, in nats."""
        scores, lengths = self._score_frames(X)
        return np.split(scores, np.cumsum(lengths)[:-1], axis=1)

    def _score_frames(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        samples, lengths = self._validate_samples(X, reset=False)
        frames = self._concatenate(samples)
        scorer = self.models_.scorer(frames.dtype)
        return scorer(np.subtract(frames, self.centre_, dtype=scorer.density.dtype)), lengths

    def _compute_log_posteriors(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return ``Σ log p(x | c) + log P(c)``, ``(n_samples, n_classes)``, and each sample's frame count."""
        scores, lengths = self._score_frames(X)
        return np.add.reduceat(scores, np.cumsum(lengths) - lengths, axis=1, dtype=float).T + self.log_priors_, lengths

    def class_scores(self, X: Any) -> np.ndarray:
        """Return the scores of `pool_frame_scores`, ``(n_samples, n_classes)``; the highest wins."""
        if self.decision == "sum":
            log_posteriors, lengths = self._compute_log_posteriors(X)
            return log_posteriors / lengths[:, None]
        return np.array([pool_frame_scores(scores, self.decision, self.log_priors_) for scores in self.frame_scores(X)])

    def decision_function(self, X: Any) -> np.ndarray:
        """Return `class_scores` or, for two classes, the second minus the first, ``(n_samples,)``."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each sample, ``(n_samples,)``."""
        class_indices = self.class_scores(X).argmax(1)
        return self.classes_[class_indices]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the posterior for independent frames or, with "vote", the fraction of votes; see `class_scores`."""
        return self.class_scores(X) if self.decision == "vote" else softmax(self._compute_log_posteriors(X)[0], axis=1)
