"""The embedding network and the voice detector in PyTorch, and their export for NumPy inference."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from speakerlab.features import voice_detector
from speakerlab.features.filter_banks import compute_band_edges_hz
from speakerlab.features.log_mel import BAND_COUNT, HIGH_HZ, LOW_HZ
from speakerlab.models import network
from speakerlab.recognition.training.config import ARCHITECTURES, DETECTOR_ARCHITECTURE, LayerSpec, NetworkConfig

TELEPHONE_BAND_HZ = (300.0, 3400.0)
ATTENTION_CHANNEL_COUNT = 128
NORMALIZATION_EPSILON = 1e-5
#: The initial root mean square of the class centers.
CENTER_RMS = 0.05


def _export_tensor(tensor: Tensor) -> np.ndarray:
    """Convert to float16, or to float32 if that would overflow."""
    array = tensor.detach().cpu().numpy()
    return np.array(array, np.float16 if np.abs(array).max() < np.finfo(np.float16).max else np.float32, order="C")


def _get_affine_map(norm: nn.Module) -> tuple[Tensor, Tensor]:
    """Return the scale and shift that a batch normalization applies at inference."""
    state = norm.state_dict()
    scale = state.get("weight", 1) * (state["running_var"] + NORMALIZATION_EPSILON).rsqrt()
    return scale, state.get("bias", 0) - scale * state["running_mean"]


def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether `device` multiplies bfloat16 in hardware. Emulating it is about nine times slower than float32."""
    return device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 where the hardware computes it natively, except for inference on the CPU."""
    is_fast = has_native_bfloat16(device) and (device.type == "cuda" or torch.is_grad_enabled())
    return torch.autocast(device.type, torch.bfloat16, enabled=is_fast)


def _apply_time_delay_layer(weight: Tensor, inputs: Tensor, time_dilation: int) -> Tensor:
    """Convolve `inputs`, (n_examples, n_channels, n_frames, n_bands), over time, with all bands as channels.

    This is one matrix product. On a CPU, the backward pass of PyTorch's own convolution is several times slower.
    """
    frames, tap_count = inputs.permute(0, 2, 3, 1).flatten(2), weight.shape[2]
    if tap_count > 1:
        margin, frame_count = tap_count // 2 * time_dilation, frames.shape[1]
        padded = functional.pad(frames, (0, 0, margin, margin))
        frames = torch.cat([padded[:, tap * time_dilation :][:, :frame_count] for tap in range(tap_count)], 2)
    return functional.linear(frames, weight.permute(0, 2, 3, 1).flatten(1))[:, :, None].permute(0, 3, 1, 2)


class EncoderModule(nn.Module):
    """`speakerlab._utils.convolution.FrameEncoder`, with batch normalization."""

    def __init__(self, specs: Sequence[LayerSpec]) -> None:
        super().__init__()
        self.specs = specs
        self.layers = nn.ModuleList()
        band_count, channel_count = BAND_COUNT, 1
        for spec in specs:
            if spec.kernel[1] == 1:
                band_count, channel_count = 1, band_count * channel_count
            padding = (spec.kernel[0] // 2, spec.kernel[1] // 2)
            convolution = nn.Conv2d(channel_count, spec.channel_count, spec.kernel, spec.stride, padding, bias=False)
            norm = nn.BatchNorm2d(spec.channel_count, NORMALIZATION_EPSILON)
            if spec.residual_span:
                nn.init.constant_(norm.weight, 0.2)  # residual blocks start near the identity
            self.layers.append(nn.Sequential(convolution.to(memory_format=torch.channels_last), norm))
            band_count, channel_count = -(-band_count // spec.stride[1]), spec.channel_count
        self.channel_count = band_count * channel_count

    def forward(self, features: Tensor) -> Tensor:
        """Map (n_examples, n_frames, n_bands) to (n_examples, n_output_frames, channel_count)."""
        activations = [features[..., None].permute(0, 3, 1, 2)]
        for spec, layer in zip(self.specs, self.layers):
            inputs, (convolution, norm) = activations[-1], layer.children()
            if spec.kernel[1] == 1:
                outputs = norm(_apply_time_delay_layer(convolution.get_parameter("weight"), inputs, spec.time_dilation))
            else:
                outputs = norm(convolution(inputs))
            if spec.residual_span:
                outputs = outputs + activations[-spec.residual_span]
            activations.append(outputs.relu_())
        return activations[-1].permute(0, 2, 3, 1).flatten(2)

    def export_arrays(self) -> dict[str, np.ndarray]:
        """Return the layers, with each normalization folded into its convolution."""
        arrays = {}
        for index, (spec, layer) in enumerate(zip(self.specs, self.layers)):
            convolution, norm = layer.children()
            scale, shift = _get_affine_map(norm)
            weight = convolution.get_parameter("weight").permute(2, 3, 1, 0)
            arrays[f"encoder/{index}/weight"] = _export_tensor(weight * scale)
            arrays[f"encoder/{index}/bias"] = _export_tensor(shift)
            geometry = [*spec.stride, spec.time_dilation, spec.residual_span]
            arrays[f"encoder/{index}/geometry"] = np.array(geometry, np.int32)
        return arrays


def _pool_statistics(frames: Tensor, weights: Tensor | float) -> Tensor:
    weighted = frames * weights
    mean = weighted.sum(1)
    variance = (weighted * frames).sum(1) - mean.square()
    return torch.cat([mean, variance.clamp(min=network.VARIANCE_FLOOR).sqrt()], 1)


class EmbeddingModule(nn.Module):
    """`speakerlab.models.network.EmbeddingNetwork`, with the class centers of its loss."""

    narrow_mask: Tensor

    def __init__(self, config: NetworkConfig, class_count: int) -> None:
        super().__init__()
        self.mean_removal = config.mean_removal
        centers_hz = compute_band_edges_hz("mel", BAND_COUNT, LOW_HZ, HIGH_HZ)[1:-1]
        narrow_mask = (centers_hz >= TELEPHONE_BAND_HZ[0]) & (centers_hz <= TELEPHONE_BAND_HZ[1])
        self.register_buffer("narrow_mask", torch.tensor(narrow_mask, dtype=torch.float32), persistent=False)
        self.encoder = EncoderModule(ARCHITECTURES[config.architecture])
        channel_count = self.encoder.channel_count
        self.frame_projection = nn.Linear(channel_count, ATTENTION_CHANNEL_COUNT)
        self.context_projection = nn.Linear(2 * channel_count, ATTENTION_CHANNEL_COUNT, bias=False)
        self.score_projection = nn.Linear(ATTENTION_CHANNEL_COUNT, channel_count, bias=False)
        self.output = nn.Linear(2 * channel_count, config.dimension, bias=False)
        self.output_norm = nn.BatchNorm1d(config.dimension, NORMALIZATION_EPSILON, affine=False)
        self.class_centers = nn.Parameter(CENTER_RMS * torch.randn(class_count, config.dimension))

    def normalize_features(self, mel_power: Tensor, is_narrow: Tensor) -> Tensor:
        """Map mel power, (n_examples, n_frames, n_bands), to the input of `forward`, of the same shape."""
        mask = torch.where(is_narrow[:, None, None], self.narrow_mask, 1)
        weights = mask / mask.sum(2, keepdim=True)
        level = (mel_power.mean(1, keepdim=True) * weights).sum(2, keepdim=True) + network.MIN_LEVEL
        log_power = (mel_power / level + network.RELATIVE_POWER_FLOOR).log()
        band_means = log_power.mean(1, keepdim=True)
        mean = (band_means * weights).sum(2, keepdim=True)
        return (log_power - mean - self.mean_removal * (band_means - mean)) * mask

    def forward(self, features: Tensor) -> Tensor:
        """Return embeddings of shape (n_examples, dimension)."""
        with enable_mixed_precision(features.device):
            frames = self.encoder(features)
            context = _pool_statistics(frames.float(), 1 / frames.shape[1])
            hidden = (self.frame_projection(frames) + self.context_projection(context)[:, None]).tanh()
            scores = self.score_projection(hidden)
        return self.output_norm(self.output(_pool_statistics(frames.float(), scores.float().softmax(1))))

    def export_arrays(self, mean: Tensor, projection: Tensor) -> dict[str, np.ndarray]:
        """Return the arrays of an `EmbeddingNetwork` that computes ``(forward(features) - mean) @ projection``."""
        scale, shift = _get_affine_map(self.output_norm)
        tensors = {
            "input/narrow_mask": self.narrow_mask,
            "input/mean_removal": torch.tensor([self.mean_removal]),
            "attention/frame_weight": self.frame_projection.weight.T,
            "attention/context_weight": self.context_projection.weight.T,
            "attention/bias": self.frame_projection.bias,
            "attention/score_weight": self.score_projection.weight.T,
            "output/weight": self.output.weight.T * scale @ projection,
            "output/bias": (shift - mean) @ projection,
        }
        return self.encoder.export_arrays() | {name: _export_tensor(tensor) for name, tensor in tensors.items()}


class DetectorModule(nn.Module):
    """`speakerlab.features.voice_detector.VoiceDetector`."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = EncoderModule(DETECTOR_ARCHITECTURE)
        self.output = nn.Linear(self.encoder.channel_count, 1)

    def forward(self, mel_power: Tensor) -> Tensor:
        """Map (n_examples, n_frames, n_bands) to logits of shape (n_examples, n_output_frames)."""
        context = voice_detector.LEVEL_CONTEXT_FRAME_COUNT
        padded = functional.pad(
            torch.stack([mel_power.mean(2), torch.ones_like(mel_power[..., 0])]), (context, context)
        )
        sums, counts = padded.unfold(2, 2 * context + 1, 1).sum(3)
        levels = (sums / counts + voice_detector.MIN_LEVEL)[..., None]
        with enable_mixed_precision(mel_power.device):
            frames = self.encoder((mel_power / levels + voice_detector.RELATIVE_POWER_FLOOR).log())
        return self.output(frames.float())[..., 0]

    def export_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `VoiceDetector` reads."""
        output = {"output/weight": self.output.weight[0], "output/bias": self.output.bias}
        return self.encoder.export_arrays() | {name: _export_tensor(tensor) for name, tensor in output.items()}
