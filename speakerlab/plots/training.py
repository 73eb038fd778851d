"""Figures of training: EM and GPD by step, and MAP adaptation."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speakerlab.plots.labels import get_display_name
from speakerlab.plots.style import BLUE, GREY, RED, add_legend, create_figure, get_line_style

#: `GPDClassifier.history_` by system name.
type Histories = Mapping[str, Mapping[str, np.ndarray]]

MAX_DRAWN_FRAMES = 1500


def _draw_gpd_histories(ax: Axes, histories: Histories, measure: str) -> None:
    parts = [("train", ", training", {}), ("held_out", ", held out", {"fillstyle": "none", "ls": ":"})]
    for index, (name, history) in enumerate(histories.items()):
        for part, suffix, style in parts:
            if (key := f"{part}_{measure}") in history:
                values = history[key] * (100 if measure == "error" else 1)
                line = ax.plot(history["step"], values, clip_on=False, **get_line_style(name, index))[0]
                line.set(label=get_display_name(name) + suffix, **style)
    ax.set(xlabel="GPD step", ylabel="MCE loss" if measure == "loss" else "Error on 10 frames (%)", ylim=(0, None))


def plot_gpd_histories(histories: Histories) -> Figure:
    """Draw the loss and the error rate against the GPD step, on training frames and on any that were held out."""
    figure, axes = create_figure(1, 2, (7, 2.5))
    for ax, measure in zip(axes, ("loss", "error")):
        _draw_gpd_histories(ax, histories, measure)
    add_legend(figure)
    return figure


def plot_training(em_histories: Mapping[str, Sequence[np.ndarray]], gpd_histories: Histories) -> Figure:
    """Draw EM's gain in log-likelihood for each speaker of each system in `em_histories`, and GPD's error rates."""
    figure, (*em_axes, gpd_ax) = create_figure(1, len(em_histories) + 1, (7, 2.3))
    for ax, (name, histories) in zip(em_axes, em_histories.items()):
        for history in histories:
            ax.plot(history - history[0], color=get_line_style(name)["color"], linewidth=0.6)
        ax.set(title=get_display_name(name), xlabel="EM step", ylabel="Gain (nats per frame)")
        ax.locator_params(axis="x", integer=True, nbins=4)
    _draw_gpd_histories(gpd_ax, gpd_histories, "error")
    gpd_ax.set_title("GPD")
    add_legend(figure)
    return figure


def plot_adaptation(frames: np.ndarray, ubm_means: np.ndarray, adapted_means: np.ndarray) -> Figure:
    """Draw a speaker's frames and the shift of each UBM mean, in the first two columns of the arrays."""
    figure, ax = create_figure(size=(7, 3.1))
    drawn_frames = frames[:: 1 + len(frames) // MAX_DRAWN_FRAMES]
    ax.plot(*drawn_frames[:, :2].T, ".", color=GREY, alpha=0.55, markersize=3, markeredgewidth=0, label="Frames")
    ax.plot(*ubm_means[:, :2].T, "o", color=BLUE, fillstyle="none", label="UBM means")
    shifts = (adapted_means - ubm_means)[:, :2]
    ax.quiver(*ubm_means[:, :2].T, *shifts.T, color=RED, angles="xy", scale_units="xy", scale=1, width=0.002, zorder=3)
    ax.plot(*adapted_means[:, :2].T, "o", color=RED, markersize=2.5, label="Adapted means")
    ax.set(xlabel="Cepstral coefficient 1 (dB)", ylabel="Cepstral coefficient 2 (dB)")
    add_legend(figure)
    return figure
