"""Training of the speaker embedding network."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from speakerlab._utils.errors import InputError
from speakerlab._utils.files import compute_file_digest
from speakerlab.recognition.training.batches import BatchGenerator
from speakerlab.recognition.training.config import CHANNEL_GROUP_SIZE, NetworkConfig
from speakerlab.recognition.training.data import TrainingData
from speakerlab.recognition.training.loop import ProgressCallback, load_checkpoint, optimize_module, select_device
from speakerlab.recognition.training.modules import EmbeddingModule, enable_mixed_precision
from speakerlab.recognition.training.spectral_batches import SpectralBatchGenerator
from speakerlab.recognition.training.warm_start import initialize_module

#: The margin rises from 0 over this fraction of the steps: from random weights, and from trained ones.
MARGIN_RAMP_FRACTION, WARM_MARGIN_RAMP_FRACTION = 0.3, 0.05
#: Crops shorter than this get a proportionally smaller margin.
FULL_MARGIN_FRAME_COUNT = 200
MAX_MASKED_BAND_COUNT = 12
MAX_MASKED_FRAME_FRACTION = 0.15
MAX_COSINE = 1 - 1e-6
#: Batches from which the covariance of the embeddings is estimated after training.
WHITENING_BATCH_COUNT = 30
#: Added to the eigenvalues of that covariance, relative to their mean.
WHITENING_REGULARIZATION = 0.3


def compute_margin_loss(embeddings: Tensor, centers: Tensor, labels: Tensor, margin: float, scale: float) -> Tensor:
    """Return the additive angular margin softmax loss.

    The logit of an example's own class is ``scale·cos(θ + margin)``, and that of any other is ``scale·cos θ``.

    Parameters
    ----------
    embeddings : Tensor of shape (n_examples, dimension)
        Of unit length.
    centers : Tensor of shape (n_classes, dimension)
    labels : Tensor of shape (n_examples,)
    margin : float
        In radians.
    scale : float
    """
    centers = centers * centers.square().sum(1, keepdim=True).rsqrt()
    angles = (embeddings * centers[labels]).sum(1, keepdim=True).clamp(-MAX_COSINE, MAX_COSINE).acos()
    target_logits = scale * (angles + margin).clamp(max=torch.pi).cos()
    with enable_mixed_precision(embeddings.device):
        logits = scale * embeddings @ centers.T
    return functional.cross_entropy(logits.to(embeddings.dtype).scatter(1, labels[:, None], target_logits), labels)


def compute_shared_channel_similarity(embeddings: Tensor) -> Tensor:
    """Return the mean cosine between the unit-length rows in each group of `CHANNEL_GROUP_SIZE`.

    The speakers of a group are independent, so this estimates the part of the embeddings' variance that the channel
    explains.
    """
    sums = embeddings.view(-1, CHANNEL_GROUP_SIZE, embeddings.shape[1]).sum(1)
    return (sums.square().sum(1).mean() - CHANNEL_GROUP_SIZE) / (CHANNEL_GROUP_SIZE * (CHANNEL_GROUP_SIZE - 1))


def compute_whitening(embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean, (dimension,), and the regularized whitening matrix of (n_examples, dimension) embeddings."""
    eigenvalues, eigenvectors = torch.linalg.eigh(embeddings.T.double().cov())
    scales = (eigenvalues + WHITENING_REGULARIZATION * eigenvalues.mean()).rsqrt()
    return embeddings.mean(0), (eigenvectors * scales @ eigenvectors.T).float()


@torch.no_grad()
def export_whitened_network(module: EmbeddingModule, batches: BatchGenerator) -> dict[str, np.ndarray]:
    """Export `module` with a whitening of its embeddings, so that a few directions do not dominate the cosine."""
    embeddings = []
    for index in range(WHITENING_BATCH_COUNT):
        mel_power, is_narrow, _ = batches.draw_speaker_batch(batches.config.step_count + index, pitch_shift_fraction=0)
        embeddings.append(module(module.normalize_features(mel_power, is_narrow)))
    return module.export_arrays(*compute_whitening(torch.cat(embeddings)))


def load_embedding_module(checkpoint_path: Path) -> EmbeddingModule:
    """Return the averaged network of a checkpoint of `train_network`, in evaluation mode."""
    checkpoint = load_checkpoint(checkpoint_path)
    if "class_centers" not in checkpoint["average"]:
        raise InputError(f"{checkpoint_path}: not a checkpoint of an embedding network")
    config = NetworkConfig(**{field.name: checkpoint["settings"][field.name] for field in fields(NetworkConfig)})
    module = EmbeddingModule(config, len(checkpoint["average"]["class_centers"]))
    module.load_state_dict(checkpoint["average"])
    return module.eval()


def train_network(
    data: TrainingData,
    config: NetworkConfig,
    checkpoint_path: Path,
    teacher_path: Path | None = None,
    device_name: str | None = None,
    report_progress: ProgressCallback | None = None,
    initial_arrays: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Train an embedding network, or resume its training.

    Parameters
    ----------
    data : TrainingData
    config : NetworkConfig
    checkpoint_path : Path
    teacher_path : Path, optional
        The checkpoint of a network trained on the same speakers, to distill.
    device_name : {"cpu", "cuda"}, optional
    report_progress : callable, optional
    initial_arrays : mapping of str to ndarray, optional
        A trained network to start from, of any speakers. `config` must agree with `infer_network_settings`.

    Returns
    -------
    arrays : dict of str to ndarray
        The argument of `EmbeddingNetwork`.
    """
    device = select_device(device_name)
    batches = (SpectralBatchGenerator if config.spectral_augmentation else BatchGenerator)(data, config, device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        module = EmbeddingModule(config, batches.class_count).to(device)
        teacher = load_embedding_module(teacher_path).to(device) if teacher_path else None
    if initial_arrays and not checkpoint_path.exists():
        initialize_module(module, initial_arrays, batches)
    ramp_step_count = (WARM_MARGIN_RAMP_FRACTION if initial_arrays else MARGIN_RAMP_FRACTION) * config.step_count
    if teacher is not None:
        if teacher.class_centers.shape != module.class_centers.shape:
            raise InputError(f"{teacher_path} was trained with other speakers, speeds or dimension")
        module.class_centers.data.copy_(teacher.class_centers.data)

    def compute_loss(step: int) -> Tensor:
        mel_power, is_narrow, labels = batches.draw_speaker_batch(step, config.pitch_shift_fraction)
        count, frame_count, band_count = mel_power.shape
        mask = batches.draw_feature_masks(count, band_count, MAX_MASKED_BAND_COUNT)[:, None]
        mask = mask & batches.draw_feature_masks(count, frame_count, MAX_MASKED_FRAME_FRACTION * frame_count)[..., None]
        embeddings = functional.normalize(module(module.normalize_features(mel_power, is_narrow) * mask))
        ramp = min(1.0, step / ramp_step_count)
        margin = config.margin * ramp * min(1.0, frame_count / FULL_MARGIN_FRAME_COUNT)
        loss = compute_margin_loss(embeddings, module.class_centers, labels, margin, config.logit_scale)
        loss = loss + config.channel_penalty * compute_shared_channel_similarity(embeddings)
        if teacher is not None:
            with torch.no_grad():
                targets = functional.normalize(teacher(teacher.normalize_features(mel_power, is_narrow)))
            loss = loss + config.distillation_weight * (1 - (embeddings * targets).sum(1).mean())
        return loss

    digests = {"data": data.compute_digest(), "teacher": compute_file_digest(teacher_path) if teacher_path else None}
    content = b"".join(array.tobytes() for _, array in sorted((initial_arrays or {}).items()))
    digests["initial network"] = hashlib.sha256(content).hexdigest() if content else None
    optimize_module(module, compute_loss, config, digests, checkpoint_path, report_progress)
    return export_whitened_network(module, batches)
