"""Architectures and hyperparameters of the embedding network and the voice detector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speakerlab._utils.errors import InputError
from speakerlab.models.network import EmbeddingNetwork

#: Speeds are multiples of 1 / SPEED_DENOMINATOR, so that resampling is a change of FFT length.
SPEED_DENOMINATOR = 16
#: Consecutive examples of a batch that share a room, a microphone and a noise.
CHANNEL_GROUP_SIZE = 4
MIN_CROP_FRAME_COUNT, MAX_CROP_FRAME_COUNT = 16, 1000
MIN_SPEED_NUMERATOR, MAX_SPEED_NUMERATOR = 8, 32


class LayerSpec(NamedTuple):
    """One convolution. Pairs are (time, frequency); see `speakerlab._utils.convolution.Convolution`."""

    channel_count: int
    kernel: tuple[int, int] = (3, 3)
    stride: tuple[int, int] = (1, 1)
    time_dilation: int = 1
    residual_span: int = 0


def _build_stage(channel_count: int, stride: tuple[int, int], block_count: int) -> list[LayerSpec]:
    """A strided convolution, then residual blocks of two convolutions."""
    block = [LayerSpec(channel_count), LayerSpec(channel_count, residual_span=2)]
    return [LayerSpec(channel_count, stride=stride), *block * block_count]


def _build_time_delay_stage(channel_count: int, dilations: tuple[int, ...], output_count: int) -> list[LayerSpec]:
    """A projection of all bands, a residual block for each dilation, and an expansion."""
    layers = [LayerSpec(channel_count, (1, 1))]
    for dilation in dilations:
        layers.append(LayerSpec(channel_count, (3, 1), time_dilation=dilation))
        layers.append(LayerSpec(channel_count, (1, 1), residual_span=2))
    return [*layers, LayerSpec(output_count, (1, 1))]


ARCHITECTURES = {
    "tiny": [
        LayerSpec(16, (5, 5), (2, 2)),
        LayerSpec(32, stride=(2, 2)),
        LayerSpec(32, residual_span=1),
        *_build_time_delay_stage(256, (1, 2), 384),
    ],
    "small": [
        LayerSpec(32, (5, 5), (2, 2)),
        *_build_stage(48, (2, 2), 1),
        *_build_stage(64, (1, 2), 1),
        *_build_time_delay_stage(256, (1, 2, 3), 768),
    ],
    "large": [
        LayerSpec(64, (5, 5), (2, 2)),
        LayerSpec(64),
        LayerSpec(64, residual_span=2),
        *_build_stage(128, (2, 2), 3),
        *_build_stage(192, (1, 2), 3),
        *_build_time_delay_stage(512, (1, 2), 1024),
    ],
}
DETECTOR_ARCHITECTURE = [
    LayerSpec(8, (5, 5), (2, 2)),
    LayerSpec(16, stride=(2, 2)),
    LayerSpec(16, residual_span=1),
    LayerSpec(80, (1, 1)),
    *(LayerSpec(80, (3, 1), time_dilation=dilation, residual_span=1) for dilation in (1, 2, 4, 8, 1)),
]


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of the voice detector's training, and those that the embedding network shares.

    Attributes
    ----------
    step_count : int
        Optimizer steps.
    batch_size : int
        A multiple of `CHANNEL_GROUP_SIZE`.
    learning_rate, weight_decay : float
        Of both optimizers. The rate is the peak of a linear warm-up and a cosine decay.
    crop_frame_counts : tuple of int
        Lengths of the examples in 10 ms frames, used in turn.
    speed_numerators : tuple of int
        Speed factors, times `SPEED_DENOMINATOR`.
    seed : int
    """

    step_count: int = 12_000
    batch_size: int = 256
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    crop_frame_counts: tuple[int, ...] = (32, 100, 400, 400)
    speed_numerators: tuple[int, ...] = (13, 14, 15, 16, 17, 18, 19, 20)
    seed: int = 0

    def __post_init__(self) -> None:
        if self.step_count < 1:
            raise InputError(f"step_count must be at least 1, not {self.step_count}")
        if self.batch_size < 1 or self.batch_size % CHANNEL_GROUP_SIZE:
            raise InputError(f"batch_size must be a positive multiple of {CHANNEL_GROUP_SIZE}, not {self.batch_size}")
        if not 0 < self.learning_rate <= 1:
            raise InputError(f"learning_rate must be above 0 and at most 1, not {self.learning_rate}")
        for name, values, low, high in (
            ("crop_frame_counts", self.crop_frame_counts, MIN_CROP_FRAME_COUNT, MAX_CROP_FRAME_COUNT),
            ("speed_numerators", self.speed_numerators, MIN_SPEED_NUMERATOR, MAX_SPEED_NUMERATOR),
        ):
            if not values or not low <= min(values) <= max(values) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {values}")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed must be from 0 to {2**32 - 1}, not {self.seed}")


@dataclass(frozen=True)
class NetworkConfig(TrainingConfig):
    """The settings of the embedding network's training.

    Attributes
    ----------
    architecture : str
        A key of `ARCHITECTURES`.
    dimension : int
        Length of an embedding.
    mean_removal : float
        Fraction of each band's mean log power to subtract.
    margin, logit_scale : float
        Of the additive angular margin softmax. The margin is in radians.
    pitch_shift_fraction : float
        Fraction of the examples whose pitch is changed without changing their class.
    channel_penalty : float
        Weight of the mean cosine between different speakers who share a simulated channel.
    distillation_weight : float
        Weight of the cosine distance to the teacher's embedding, if there is a teacher.
    spectral_augmentation : bool
        Whether to augment precomputed mel power instead of waveforms, which suits a CPU.
    """

    batch_size: int = 512
    crop_frame_counts: tuple[int, ...] = (200, 120, 300, 60, 200)
    architecture: str = "small"
    dimension: int = 192
    mean_removal: float = 0.75
    margin: float = 0.2
    logit_scale: float = 30.0
    pitch_shift_fraction: float = 0.2
    channel_penalty: float = 5.0
    distillation_weight: float = 40.0
    spectral_augmentation: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mean_removal", "pitch_shift_fraction"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
        if self.architecture not in ARCHITECTURES:
            raise InputError(f"architecture must be one of {', '.join(ARCHITECTURES)}, not {self.architecture!r}")


def infer_network_settings(arrays: Mapping[str, np.ndarray]) -> dict:
    """Return the fields of `NetworkConfig` that the arrays of an `EmbeddingNetwork` determine."""
    network = EmbeddingNetwork(arrays)
    specs = [
        LayerSpec(weight.shape[3], weight.shape[:2], (time_stride, frequency_stride), time_dilation, residual_span)
        for weight, _, time_stride, frequency_stride, time_dilation, residual_span in network.encoder.layers
    ]
    for name, architecture in ARCHITECTURES.items():
        if specs == architecture:
            mean_removal = float(str(arrays["input/mean_removal"][0]))  # the shortest decimal of a float16: 0.3
            return {"architecture": name, "dimension": network.dimension, "mean_removal": mean_removal}
    raise InputError(f"the initial network has none of the architectures {', '.join(ARCHITECTURES)}")
