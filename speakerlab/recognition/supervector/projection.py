"""The supervector of format 2: its settings, and the projections that scoring applies to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakerlab.recognition.embedding import Band, attenuate_nuisance, normalize_length
from speakerlab.recognition.supervector.extractor import Stream, SupervectorConfig

#: Part of model format 2. Each band has one stream, since every further stream slows each enrollment.
CONFIG = SupervectorConfig(
    streams=(
        Stream(Band.WIDE, "linear", 48, 60, 7800, 33, 17),
        Stream(Band.NARROW, "linear", 26, 300, 3400, 21, 12),
    ),
    window_length=128,
    windows_per_hop=2,
    mean_removal=0.5,
    relevance_factor=2.0,
    posterior_scale=0.6,
    covariance_prior=30.0,
    covariance_weight=1.05,
)
FUSION_WEIGHT = 0.8  # the length of this part of a fused embedding; the network's is 1


@dataclass(frozen=True)
class SupervectorProjection:
    """The two projections of one band. The field names are array names in model format 2.

    Attributes
    ----------
    projection : int8 ndarray of shape (dimension, length)
    scale, offset : ndarray of shape (dimension,)
        With `projection`, the affine map of linear discriminant analysis (LDA).
    center : ndarray of shape (length,)
        The mean supervector.
    nuisance : int8 ndarray of shape (n_directions, length)
        The directions in which one speaker's supervectors vary most, from `quantize_directions`.
    damping : ndarray of shape (n_directions,)
        The fraction that nuisance attribute projection (NAP) removes along each.
    """

    projection: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    center: np.ndarray
    nuisance: np.ndarray
    damping: np.ndarray

    @cached_property
    def _float_matrices(self) -> tuple[np.ndarray, np.ndarray]:
        return self.projection.astype(np.float32), normalize_length(self.nuisance.astype(np.float32))

    def apply_lda(self, supervectors: np.ndarray) -> np.ndarray:
        """Reduce unit `supervectors`, of shape (n, length), and scale them for fusion with a unit embedding."""
        return FUSION_WEIGHT * normalize_length(self.scale * (supervectors @ self._float_matrices[0].T) + self.offset)

    def apply_nap(self, supervectors: np.ndarray) -> np.ndarray:
        """Center and attenuate unit `supervectors`, of shape (n, length), and restore their unit length."""
        return normalize_length(attenuate_nuisance(supervectors - self.center, self._float_matrices[1], self.damping))
