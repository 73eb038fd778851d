"""Minimum-classification-error training by generalized probabilistic descent (GPD); see `mce` for the loss."""

from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from speakerlab._kernels import apply_adam
from speakerlab._utils.errors import InputError
from speakerlab._utils.parallel import run_parallel
from speakerlab.models.classifier import ClassModels, MixtureClassifier
from speakerlab.models.ica import Whitening
from speakerlab.models.mce import MCEObjective

HELD_OUT_RUN_COUNT = 1500
MONITORED_RUN_COUNT = 400  # training runs whose loss and error the history records
MIN_BATCH_SIZE, MAX_BATCH_SIZE, RUNS_PER_CLASS = 48, 160, 4  # of the default batch
SEARCH_STEP_FACTOR = 2.0  # a trial descent takes larger steps than a full one
SEQUENCE_SEARCH_FRACTION, VECTOR_SEARCH_FRACTION = 0.1, 0.2  # and this fraction of their number
ADAM_DECAYS, ADAM_EPSILON = (0.9, 0.99), 1e-7
MAX_UPDATE, MAX_SHIFT = 1.0, 10.0  # of one step and of all steps, so that no step size can cause an overflow
#: The values that "auto" tries. The first of each suits speech.
STEP_CANDIDATES = {"adam": [0.04, 0.01, 0.1], "sgd": [10.0, 2.0, 50.0]}
VECTOR_SGD_STEP_CANDIDATES = [2.0, 0.4, 10.0]  # single frames give noisier gradients, which Adam normalizes
ALPHA_CANDIDATES = [0.3, 1.0, 3.0]
MU_CANDIDATES = [2.0, 0.5, np.inf]

#: Runs ``(n, length, d)``, and the class index of each.
type Batch = tuple[np.ndarray, np.ndarray]


class Settings(NamedTuple):
    """The hyperparameters of a descent; see `GPDClassifier`."""

    step: float
    alpha: float
    mu: float


class FrameSequenceSampler(NamedTuple):
    """Draws short runs of consecutive frames from each class's range of `frames`, in proportion to the priors."""

    frames: np.ndarray  # (n_frames, d)
    starts: np.ndarray  # (classes,)
    sizes: np.ndarray  # (classes,)
    priors: np.ndarray  # (classes,)
    length: int
    jitter: np.ndarray | None  # (rows, d): each run is offset by N(0, I) @ jitter

    def get_class_frames(self) -> list[np.ndarray]:
        """Return a view of each class's frames."""
        return [self.frames[start : start + size] for start, size in zip(self.starts, self.sizes)]

    def draw(self, run_count: int, rng: np.random.Generator) -> Batch:
        """Draw a batch. Systematic sampling keeps each class's count within 1 of its expectation."""
        labels = np.searchsorted(np.cumsum(self.priors[:-1]), (rng.random() + np.arange(run_count)) / run_count)
        sizes, starts = self.sizes[labels, None], self.starts[labels, None]
        runs = self.frames.take(starts + (rng.integers(sizes) + np.arange(self.length)) % sizes, axis=0)
        if self.jitter is not None:
            runs += (rng.standard_normal((run_count, len(self.jitter))) @ self.jitter).astype(runs.dtype)[:, None]
        return runs, labels


class GPDClassifier(MixtureClassifier):
    """A `MixtureClassifier` whose weights, means and variances are then trained to make fewer errors.

    A fraction of each class is held out. A setting that is "auto" starts at a value that suits speech, and changes
    if a short trial descent on the remaining frames shows another to be better by more than a standard error. A full
    descent then finds the last step whose held-out error is within a standard error of the minimum, and the final
    models, initialized from all the data, take that many steps, unless these increase the training error.
    Errors are weighted by `priors`.

    The thesis's own procedure is ``optimizer="sgd", n_competitors=None``, and its L∞ measure is ``mu=inf``.

    Parameters
    ----------
    n_components, density, basis, decision, priors, random_state
        See `MixtureClassifier`.
    step : float or "auto"
        The first step size; it decreases as ``step·(1 − t/n_steps)``.
    alpha : float or "auto"
        The slope of the loss.
    mu : float or "auto"
        How much the best competitor dominates the others, up to ``inf``.
    optimizer : {"adam", "sgd"}
    n_steps : int
    batch_size : int, optional
        Runs in a step; by default 160 or, for sequences of few classes, four for each class and at least 48.
    run_length : int
        Frames in a run. Vectors are runs of one frame.
    n_competitors : int or None
        Each run is trained against only this many classes; see `MCEObjective`. None uses all.
    jitter : float or array_like of shape (n_rows, n_features)
        Adds a random offset to every run, as a microphone does to cepstra. A number scales offsets that are
        distributed like the class means. A matrix gives the offsets ``N(0, I) @ jitter``.
    validation_fraction : float
        The fraction held out. With 0, "auto" keeps its first values and all steps run.
    n_checkpoints : int
        The history has a row for step 0 and for this many evenly spaced steps.
    keep_checkpoints : bool
        Whether to store the models of each row of the history, for `get_checkpoint`.

    Attributes
    ----------
    settings_ : Settings
    n_steps_ : int
        The settings and the step count of the final descent.
    search_ : dict
        The held-out error of each trial, by `Settings`.
    history_ : dict of ndarray
        The columns ``step``, ``train_loss``, ``train_error`` and, with validation, ``held_out_loss`` and
        ``held_out_error``. With validation they describe the descent without the held-out frames.
    checkpoints_ : list of ClassModels
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        density: str = "diag",
        basis: Whitening | None = None,
        decision: str = "sum",
        priors: ArrayLike | None = None,
        step: float | str = "auto",
        alpha: float | str = "auto",
        mu: float | str = "auto",
        optimizer: str = "adam",
        n_steps: int = 300,
        batch_size: int | None = None,
        run_length: int = 10,
        n_competitors: int | None = 3,
        jitter: ArrayLike = 0.0,
        validation_fraction: float = 0.2,
        n_checkpoints: int = 10,
        keep_checkpoints: bool = False,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            n_components, density=density, basis=basis, decision=decision, priors=priors, random_state=random_state
        )
        self.step = step
        self.alpha = alpha
        self.mu = mu
        self.optimizer = optimizer
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.run_length = run_length
        self.n_competitors = n_competitors
        self.jitter = jitter
        self.validation_fraction = validation_fraction
        self.n_checkpoints = n_checkpoints
        self.keep_checkpoints = keep_checkpoints

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        start: MixtureClassifier | ClassModels | Callable[[list[np.ndarray]], ClassModels] | None = None,
    ) -> Self:
        """Initialize the models and train them on the samples of each label in `y` ``(n_samples,)``.

        Parameters
        ----------
        start : fitted MixtureClassifier, ClassModels or callable, optional
            Replaces maximum likelihood, and with it `n_components` and `basis`. `ClassModels` describe `X` as given,
            with the classes in sorted order. Fitted models have seen every frame, so nothing is held out. A callable
            maps a list of each class's frames to `ClassModels`, and allows validation.
        """
        frames, sizes, is_sequences = self._prepare_training_frames(X, y)
        candidates = self._validate_settings(is_sequences)
        self.settings_, self.n_steps_ = Settings(*(values[0] for values in candidates.values())), self.n_steps
        self.search_, self.history_ = dict[Settings, float](), dict[str, np.ndarray]()
        self.checkpoints_: list[ClassModels] = []
        seed = check_random_state(self.random_state).randint(2**31)
        rng = np.random.default_rng(seed)
        length = self.run_length if is_sequences else 1
        sampler = FrameSequenceSampler(frames, np.cumsum(sizes) - sizes, sizes, np.exp(self.log_priors_), length, None)
        sampler = sampler._replace(jitter=self._compute_jitter(sampler.get_class_frames()))
        objective = self._create_objective(sampler, start)
        if len(sizes) < 2:  # there is no competitor to train against
            self.models_ = objective.start
            return self

        held_out_sizes = (self.validation_fraction * sizes).astype(int)
        monitored_runs = sampler.draw(MONITORED_RUN_COUNT, rng)
        if not (held_out_sizes.all() and (start is None or callable(start))):
            self.models_ = objective.apply_shift(self._train(objective, sampler, seed, {"train": monitored_runs}))
            return self

        if not is_sequences:  # vectors may be sorted; sequences keep their order, so runs are held out whole
            for class_frames in sampler.get_class_frames():
                class_frames[:] = rng.permutation(class_frames)
        training = sampler._replace(sizes=sizes - held_out_sizes)
        held_out = sampler._replace(starts=sampler.starts + training.sizes, sizes=held_out_sizes)
        self._select_settings(candidates, training, held_out.draw(HELD_OUT_RUN_COUNT, rng), start, seed)
        shift = self._train(objective, sampler, seed, {})
        # Unstable settings can diverge in the final descent even if they did not during validation.
        initial_error, final_error = (
            objective.compute_loss_and_error(value, *monitored_runs, *self.settings_[1:])[1]
            for value in (np.zeros_like(shift), shift)
        )
        if not _is_within_standard_error(final_error, initial_error):
            self.n_steps_ = 0
        self.models_ = objective.apply_shift(shift) if self.n_steps_ else objective.start
        return self

    def get_checkpoint(self, index: int) -> Self:
        """Return a copy that classifies with the models of row `index` of `history_`; needs `keep_checkpoints`."""
        check_is_fitted(self)
        if not self.checkpoints_:
            raise InputError("no checkpoints were stored; fit at least two classes with keep_checkpoints=True")
        checkpoint = copy(self)
        checkpoint.models_ = self.checkpoints_[index]
        return checkpoint

    def _validate_settings(self, is_sequences: bool) -> dict[str, list[float]]:
        """Check the parameters, and return the candidate values of each field of `Settings`."""
        if self.optimizer not in STEP_CANDIDATES:
            raise InputError(f"optimizer must be 'adam' or 'sgd', not {self.optimizer!r}")
        if not 0 <= self.validation_fraction < 1:
            raise InputError(f"validation_fraction must be at least 0 and below 1, not {self.validation_fraction}")
        minima = {"n_steps": 0, "batch_size": 1, "run_length": 1, "n_competitors": 1, "n_checkpoints": 1}
        for name, minimum in minima.items():
            value = getattr(self, name)
            if value is None and name in ("batch_size", "n_competitors"):
                continue
            if not isinstance(value, Integral) or int(value) < minimum:
                raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}")
        candidates = {"step": STEP_CANDIDATES[self.optimizer], "alpha": ALPHA_CANDIDATES, "mu": MU_CANDIDATES}
        if self.optimizer == "sgd" and not is_sequences:
            candidates["step"] = VECTOR_SGD_STEP_CANDIDATES
        for name in candidates:
            if (value := getattr(self, name)) != "auto":
                if not (isinstance(value, Real) and float(value) > 0 and (name == "mu" or float(value) < np.inf)):
                    raise InputError(f"{name} must be 'auto' or a positive number, not {value!r}")
                candidates[name] = [float(value)]
        return candidates

    def _compute_jitter(self, class_frames: list[np.ndarray]) -> np.ndarray | None:
        """Return a matrix of at most `d` rows for which ``N(0, I) @ matrix`` has the distribution of the offsets."""
        matrix = np.asarray(self.jitter, float)
        if not np.isfinite(matrix).all() or (matrix.ndim and matrix.shape[1:] != (self.n_features_in_,)):
            raise InputError(f"jitter must be a finite number or a matrix with {self.n_features_in_} columns")
        if not matrix.any():
            return None
        if matrix.ndim == 0:
            means = np.array([frames.mean(0, dtype=float) for frames in class_frames])
            matrix = matrix * (means - means.mean(0)) / np.sqrt(len(means))
        return np.linalg.qr(matrix, mode="r")

    def _create_objective(self, sampler: FrameSequenceSampler, start: Any) -> MCEObjective:
        if start is None:
            models = self._fit_maximum_likelihood(sampler.get_class_frames())
        else:
            models = self._convert_start(start, sampler)
        variances = models.mixtures.variances
        is_spherical = self.density == "spherical" and bool((variances == variances[..., :1]).all())
        return MCEObjective(models, sampler.frames.dtype, is_spherical, self.log_priors_, self.n_competitors)

    def _convert_start(self, start: Any, sampler: FrameSequenceSampler) -> ClassModels:
        """Return the models of the centered frames for the `start` of `fit`."""
        self.mixtures_, self.bases_, offset = (), (), -self.centre_.astype(float)
        if isinstance(start, MixtureClassifier):
            check_is_fitted(start)
            if not np.array_equal(start.classes_, self.classes_):
                raise InputError("start was fitted to other classes than those in y")
            self.mixtures_, self.bases_, models = start.mixtures_, start.bases_, start.models_
        else:
            models = start([x + self.centre_ for x in sampler.get_class_frames()]) if callable(start) else start
        means, unmixing = models.mixtures.means, models.unmixing
        shape = len(means), (means if unmixing is None else unmixing).shape[-1]
        if means.ndim != 3 or shape != (len(self.classes_), len(offset)):
            raise InputError(f"start must model {len(self.classes_)} classes of {len(offset)} features, not {shape}")
        return models.translate(offset + start.centre_ if isinstance(start, MixtureClassifier) else offset)

    def _select_settings(
        self, candidates: dict[str, list[float]], sampler: FrameSequenceSampler, held_out: Batch, start: Any, seed: int
    ) -> None:
        """Set `settings_` and `n_steps_` from descents on `sampler` that are evaluated on `held_out`."""
        objective = copy(self)._create_objective(sampler, start)  # the copy keeps mixtures_ and bases_ unchanged
        for name, values in candidates.items():
            if len(values) > 1:
                trials = [self.settings_._replace(**{name: value}) for value in values]
                new_trials = [trial for trial in trials if trial not in self.search_]
                jobs = [(objective, sampler, trial, seed, held_out) for trial in new_trials]
                self.search_ |= zip(new_trials, run_parallel(self._evaluate_candidate, jobs))
                best = min(trials, key=self.search_.__getitem__)
                if not _is_within_standard_error(self.search_[self.settings_], self.search_[best]):
                    self.settings_ = best
        monitored_runs = sampler.draw(MONITORED_RUN_COUNT, np.random.default_rng(seed + 1))
        self._train(objective, sampler, seed, {"train": monitored_runs, "held_out": held_out})
        errors = self.history_["held_out_error"]
        self.n_steps_ = int(self.history_["step"][_is_within_standard_error(errors, errors.min())][-1])

    def _descend(
        self, objective: MCEObjective, sampler: FrameSequenceSampler, settings: Settings, step_count: int, seed: int
    ) -> Iterator[np.ndarray]:
        """Yield the shift before the first step and after each one. It is updated in place."""
        shift = np.zeros(objective.shift_shape, objective.dtype)
        moments = np.zeros((2, shift.size), objective.dtype)
        rng, (first_decay, second_decay) = np.random.default_rng(seed), ADAM_DECAYS
        class_batch_size = min(max(RUNS_PER_CLASS * len(shift), MIN_BATCH_SIZE), MAX_BATCH_SIZE)
        batch_size = self.batch_size or (MAX_BATCH_SIZE if sampler.length == 1 else class_batch_size)
        yield shift
        for t in range(step_count):
            runs, labels = sampler.draw(batch_size, rng)
            _, update = objective.compute_loss_and_gradient(shift, runs, labels, settings.alpha, settings.mu)
            step_size = settings.step * (1 - t / step_count)
            if self.optimizer == "adam":
                update = update.ravel()
                apply_adam(update, *moments, *ADAM_DECAYS, 1 - second_decay ** (t + 1), ADAM_EPSILON)
                step_size /= 1 - first_decay ** (t + 1)
            update *= step_size
            shift -= np.clip(update, -MAX_UPDATE, MAX_UPDATE, out=update).reshape(shift.shape)
            yield np.clip(shift, -MAX_SHIFT, MAX_SHIFT, out=shift)

    def _evaluate_candidate(
        self, objective: MCEObjective, sampler: FrameSequenceSampler, settings: Settings, seed: int, held_out: Batch
    ) -> float:
        """Return the held-out error after a trial descent with `settings`."""
        search_settings = settings._replace(step=settings.step * SEARCH_STEP_FACTOR)
        fraction = SEQUENCE_SEARCH_FRACTION if sampler.length > 1 else VECTOR_SEARCH_FRACTION
        shifts = self._descend(objective, sampler, search_settings, max(round(fraction * self.n_steps), 1), seed)
        return objective.compute_loss_and_error(deque(shifts, maxlen=1)[0], *held_out, settings.alpha, settings.mu)[1]

    def _train(
        self, objective: MCEObjective, sampler: FrameSequenceSampler, seed: int, monitored_sets: dict[str, Batch]
    ) -> np.ndarray:
        """Return the shift after `n_steps_` steps, and record the history of `monitored_sets` if there are any."""
        checkpoint_steps, rows = set(np.linspace(0, self.n_steps_, self.n_checkpoints + 1).round()), []
        for t, shift in enumerate(self._descend(objective, sampler, self.settings_, self.n_steps, seed)):
            if monitored_sets and t in checkpoint_steps:
                row: dict[str, float] = {"step": t}
                for name, (runs, labels) in monitored_sets.items():
                    measures = objective.compute_loss_and_error(shift, runs, labels, *self.settings_[1:])
                    row[f"{name}_loss"], row[f"{name}_error"] = measures
                rows.append(row)
                if self.keep_checkpoints:
                    self.checkpoints_.append(objective.apply_shift(shift))
            if t == self.n_steps_:
                break
        if rows:
            self.history_ = {column: np.array([row[column] for row in rows]) for column in rows[0]}
        return shift


def _is_within_standard_error(errors: Any, best_error: float) -> Any:
    """Return whether held-out `errors` exceed `best_error` by no more than its binomial standard error."""
    return errors <= best_error + np.sqrt(best_error * (1 - best_error) / HELD_OUT_RUN_COUNT)
