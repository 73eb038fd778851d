"""The Muon optimizer: momentum whose update to each weight matrix is orthogonalized."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from speakerlab.recognition.training.modules import has_native_bfloat16

MOMENTUM = 0.95
#: The odd polynomial of the Newton-Schulz iteration, which drives all singular values to about 1.
POLYNOMIAL_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
ITERATION_COUNT = 5
#: The root mean square of an update, about that of AdamW, so that both take one learning rate.
UPDATE_RMS = 0.2


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return approximately ``U Vᵀ``, where `matrix` is ``U S Vᵀ``."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = POLYNOMIAL_COEFFICIENTS
    result = matrix / (matrix.norm() + 1e-12)
    if has_native_bfloat16(matrix.device):
        result = result.bfloat16()
    for _ in range(ITERATION_COUNT):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), result, beta=linear)
    return result


class Muon(torch.optim.Optimizer):
    """Unlike `torch.optim.Muon`, this also takes convolution kernels, as one row for each output channel."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Apply one update with Nesterov momentum and decoupled weight decay."""
        for group in self.param_groups:
            for parameter in group["params"]:
                state, gradient = self.state[parameter], parameter.grad.flatten(1)
                if not state:
                    state["momentum"] = torch.zeros_like(gradient)
                update = orthogonalize_matrix(gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM))
                step_size = group["lr"] * UPDATE_RMS * math.sqrt(max(update.shape))
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(update.reshape(parameter.shape), alpha=step_size)
