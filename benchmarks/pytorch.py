"""The gradient of GPD's loss, and the embedding network, against PyTorch on the CPU."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from baseline import GPD_CONFIGURATIONS
from timing import Job

from speakerlab import MixtureClassifier
from speakerlab.corpora.corpus import Corpus
from speakerlab.features.log_mel import compute_mel_power
from speakerlab.models.gpd import Batch, FrameSequenceSampler
from speakerlab.models.mce import MCEObjective
from speakerlab.systems.base import extract_corpus_frames
lazy from speakerlab.models.network import EmbeddingNetwork
lazy from speakerlab.recognition.training.config import NetworkConfig
lazy from speakerlab.recognition.training.modules import EmbeddingModule

ALPHA, MU, RUN_COUNT, RUN_LENGTH = 0.3, 2.0, 160, 10

torch.set_num_threads(1)


class AutogradLoss:
    """The loss of `MCEObjective` for spherical or generalized Gaussians behind a basis, at a shift of zero."""

    def __init__(self, objective: MCEObjective) -> None:
        models, self.shift_shape = objective.start, objective.shift_shape
        self.is_gaussian = models.mixtures.shapes is None
        arrays = [*models[1:], *models.mixtures[:2], *models.mixtures.densities()[1:], models.mixtures.variances**0.5]
        tensors = [torch.tensor(array, dtype=torch.float32) for array in arrays]
        self.unmixing, self.offsets, self.log_dets, self.weights, self.means, self.scales, self.shapes = tensors[:-1]
        self.stds, self.log_gammas = tensors[-1], torch.lgamma(1 + 1 / self.shapes)

    def compute_gradient(self, batch: Batch) -> np.ndarray:
        runs, labels = map(torch.from_numpy, batch)
        shift, (class_count, _, d) = torch.zeros(self.shift_shape, requires_grad=True), self.means.shape
        means, scales = self.means + self.stds * shift[..., 1 : 1 + d], self.scales * shift[..., 1 + d :].exp()
        log_weights = (self.weights.log() + shift[..., 0]).log_softmax(-1)
        constants = (log_weights - ((2 * scales).log() + self.log_gammas).sum(-1))[..., None]
        sources = self.unmixing @ runs.reshape(-1, d).T - self.offsets
        if self.is_gaussian:
            norms = sources.square().sum(1, keepdim=True) + means.square().sum(-1, keepdim=True)
            energies = torch.baddbmm(norms, means, sources, alpha=-2) / scales[..., :1].square()
        else:  # one class at a time keeps the temporaries in the cache, and exp(q·log) is faster than pow
            energies = torch.stack([
                (shape[..., None] * (((x - mean[..., None]) / scale[..., None]).abs() + 1e-12).log()).exp().sum(1)
                for x, mean, scale, shape in zip(sources, means, scales, self.shapes)
            ])  # fmt: skip
        scores = ((constants - energies).logsumexp(1) + self.log_dets).reshape(class_count, len(runs), -1).mean(2).T
        competitors = (MU * scores).scatter(1, labels[:, None], -math.inf).logsumexp(1) - math.log(class_count - 1)
        torch.sigmoid(ALPHA * (competitors / MU - scores[range(len(runs)), labels])).mean().backward()
        return shift.grad.numpy()


def compute_relative_difference(_: object, result: np.ndarray, peer_result: np.ndarray) -> float:
    return float(np.linalg.norm(result - peer_result) / np.linalg.norm(peer_result))


def compute_gradient(objective: MCEObjective, batch: Batch) -> np.ndarray:
    return objective.compute_loss_and_gradient(np.zeros(objective.shift_shape, np.float32), *batch, ALPHA, MU)[1]


def create_gradient_jobs(corpus: Corpus) -> Iterator[Job]:
    for name in ("spherical", "GGMM"):
        front_end, parameters = GPD_CONFIGURATIONS[name]
        frames = extract_corpus_frames(corpus.enrolment, front_end)
        classifier = MixtureClassifier(**{key: value for key, value in parameters.items() if key != "jitter"})
        classifier.fit(frames, np.arange(len(frames)))
        objective = MCEObjective(classifier.models_, np.float32, classifier.density == "spherical")
        sizes, priors = np.array([len(x) for x in frames]), np.exp(classifier.log_priors_)
        centered = np.vstack(frames) - classifier.centre_
        sampler = FrameSequenceSampler(centered, np.cumsum(sizes) - sizes, sizes, priors, RUN_LENGTH, None)
        yield Job(
            f"GPD's gradient with all competitors, {name}", "PyTorch autograd",
            f"{len(frames)} speakers, {RUN_COUNT} runs", 3, [sampler.draw(RUN_COUNT, np.random.default_rng(0))],
            partial(compute_gradient, objective), AutogradLoss(objective).compute_gradient,
            "relative difference", compute_relative_difference, 0.01,
        )  # fmt: skip


def create_network_jobs(corpus: Corpus) -> Iterator[Job]:
    """The default architecture with seeded random weights, whose values do not affect the time."""
    torch.manual_seed(0)
    config = NetworkConfig()
    module = EmbeddingModule(config, class_count=1).eval()
    arrays = module.export_arrays(torch.zeros(config.dimension), torch.eye(config.dimension))

    @torch.inference_mode()
    def run_pytorch(mel_power: np.ndarray) -> np.ndarray:
        return module(module.normalize_features(torch.from_numpy(mel_power)[None], torch.tensor([False])))[0].numpy()

    inputs = [compute_mel_power(recording.load(3).samples) for recording in corpus.tests.recordings[:10]]
    yield Job(
        "embedding network", "PyTorch", f"{len(inputs)} tests of 3 s", 1, inputs,
        EmbeddingNetwork(arrays).embed, run_pytorch,
        "relative difference", compute_relative_difference, 0.01,
    )  # fmt: skip
