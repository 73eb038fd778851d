"""Initialization of an `EmbeddingModule` from the exported arrays of a trained network."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from speakerlab.recognition.training.batches import BatchGenerator
from speakerlab.recognition.training.modules import CENTER_RMS, NORMALIZATION_EPSILON, EmbeddingModule

#: The root mean square of the weights that feed a batch normalization. The normalization cancels their scale, which
#: only sets the relative size of an update. This is about where weight decay leaves them.
WEIGHT_RMS = 0.06
#: Examples from which the class centers are estimated, on average for each class.
CENTER_EXAMPLE_COUNT = 4


@torch.no_grad()
def import_arrays(module: EmbeddingModule, arrays: Mapping[str, np.ndarray], features: Tensor) -> None:
    """Load `arrays` into `module`, whose output becomes their embedding, standardized in each dimension.

    The export folds each batch normalization into its convolution. They are separated again with the statistics of
    `features`, (n_examples, n_frames, n_bands), so that training and evaluation mode agree on such a batch.
    """
    tensors = {name: torch.tensor(array, device=features.device).float() for name, array in arrays.items()}

    def load_weight(layer: nn.Module, weight: Tensor) -> Tensor:
        scales = weight.flatten(1).square().mean(1).sqrt().clamp(min=1e-8) / WEIGHT_RMS
        layer.get_parameter("weight").copy_(weight / scales.view(-1, *[1] * (weight.ndim - 1)))
        return scales

    def fit_normalization(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].float().transpose(0, 1).flatten(1), 1, correction=0)
        state = {"running_mean": mean, "running_var": variance}
        if norm in affine_maps:
            scales, shifts = affine_maps[norm]
            state |= {"weight": scales * (variance + NORMALIZATION_EPSILON).sqrt(), "bias": shifts + scales * mean}
        norm.load_state_dict(norm.state_dict() | state)

    affine_maps = {}
    for index, layer in enumerate(module.encoder.layers):
        convolution, norm = layer.children()
        scales = load_weight(convolution, tensors[f"encoder/{index}/weight"].permute(3, 2, 0, 1))
        affine_maps[norm] = scales, tensors[f"encoder/{index}/bias"]
    module.frame_projection.weight.copy_(tensors["attention/frame_weight"].T)
    module.frame_projection.bias.copy_(tensors["attention/bias"])
    module.context_projection.weight.copy_(tensors["attention/context_weight"].T)
    module.score_projection.weight.copy_(tensors["attention/score_weight"].T)
    load_weight(module.output, tensors["output/weight"].T)
    hooks = [norm.register_forward_pre_hook(fit_normalization) for norm in (*affine_maps, module.output_norm)]
    module.eval()(features)
    for hook in hooks:
        hook.remove()


@torch.no_grad()
def initialize_module(module: EmbeddingModule, arrays: Mapping[str, np.ndarray], batches: BatchGenerator) -> None:
    """Load `arrays` into `module`, and point each class center that is drawn at the mean of its embeddings."""
    sums = torch.zeros_like(module.class_centers)
    for index in range(math.ceil(CENTER_EXAMPLE_COUNT * batches.class_count / batches.config.batch_size)):
        mel_power, is_narrow, labels = batches.draw_speaker_batch(batches.config.step_count + index, 0)
        features = module.normalize_features(mel_power, is_narrow)
        if index == 0:
            import_arrays(module, arrays, features)
        sums.index_add_(0, labels, functional.normalize(module(features)))
    is_drawn = sums.any(1)
    module.class_centers[is_drawn] = CENTER_RMS * math.sqrt(sums.shape[1]) * functional.normalize(sums[is_drawn])
