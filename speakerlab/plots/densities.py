"""Figures of what features and densities capture: bands, shapes, held-out likelihood, and phones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from speakerlab.features.cepstra import Cepstra
from speakerlab.plots.labels import get_display_name
from speakerlab.plots.signals import plot_filter_bank
from speakerlab.plots.style import GREY, add_legend, create_figure, get_line_style

SHAPE_EDGES = np.linspace(0.5, 4, 36)


def plot_f_ratios(centers_hz: np.ndarray, f_ratios: np.ndarray, front_ends: Sequence[Cepstra]) -> Figure:
    """Draw the F-ratio of the band at each of `centers_hz`, above the filter banks of `front_ends`."""
    height_ratios = [3] + [1] * len(front_ends)
    figure, axes = create_figure(len(height_ratios), 1, (7, 3.8), sharex=True, height_ratios=height_ratios)
    axes[0].plot(centers_hz / 1000, f_ratios, "o-", markersize=3)
    axes[0].set(ylabel="F-ratio", ylim=(0, None))
    for ax, front_end in zip(axes[1:], front_ends):
        plot_filter_bank(ax, front_end)
    axes[-1].set_xlabel("Frequency (kHz)")
    return figure


def plot_shapes(shapes: pd.DataFrame) -> Figure:
    """Draw a histogram of the result of `fit_shapes` for each mixture size. The end bins include the outliers."""
    figure, ax = create_figure(size=(7, 2.3))
    for index, (size, group) in enumerate(shapes.groupby("components")):
        counts = np.histogram(group["shape"].clip(*SHAPE_EDGES[[0, -1]]), SHAPE_EDGES)[0]
        style = {key: value for key, value in get_line_style("", index).items() if key != "marker"}
        label = f"{size} component" + "s" * (size != 1)
        ax.stairs(100 * counts / len(group), SHAPE_EDGES, linewidth=1.4, label=label, **style)
    ax.axvline(2, color=GREY, linestyle=":", label="Gaussian")
    ax.set_xticks([1, 2, 3, 4], ["1", "2", "3", "≥ 4"])
    ax.set(xlabel="Shape $q$", ylabel="Shapes in the bin (%)")
    add_legend(figure)
    return figure


def plot_likelihood_gains(gains: pd.DataFrame) -> Figure:
    """Draw the result of `summarize_likelihood_gains` against the number of components."""
    figure, ax = create_figure(size=(7, 2.5))
    ax.axhline(0, color=GREY, linewidth=0.8, label="GMM")
    for index, (model, group) in enumerate(gains.groupby("model", sort=False)):
        x, style = np.arange(len(group)) + 0.03 * (index - 1), get_line_style("", index)
        ax.vlines(x, group.low, group.high, color=style["color"], linewidth=0.8)
        ax.plot(x, group.gain, label=model, **style)
    sizes = gains.components.unique()
    ax.set_xticks(range(len(sizes)), list(map(str, sizes)))
    ax.set(xlabel="Components", ylabel="Gain (nats per frame)")
    add_legend(figure)
    return figure


def plot_component_phones(table: pd.DataFrame, phone_classes: Sequence[str]) -> Figure:
    """Draw the result of `relate_components_to_phones`: one speaker's means by class, and the explained variance."""
    figure, (mean_ax, variance_ax) = create_figure(1, 2, (7, 2.6), width_ratios=[3, 2])
    first = table[(table.basis == "ica") & (table.speaker == table.speaker.iloc[0])]
    means = first.sort_values("explained", ascending=False).reindex(columns=phone_classes).T
    extent = (0.5, len(first) + 0.5, len(phone_classes) - 0.5, -0.5)
    image = mean_ax.imshow(means, cmap="RdBu_r", vmin=-2, vmax=2, aspect="auto", extent=extent)
    figure.colorbar(image, ax=mean_ax, label="Mean / SD", ticks=range(-2, 3))
    mean_ax.set_yticks(range(len(phone_classes)), phone_classes)
    mean_ax.set(title="ICA of one speaker", xlabel="Component, by rank")
    for basis, group in table.groupby("basis"):
        ranked = 100 * np.mean([np.sort(part.explained)[::-1] for _, part in group.groupby("speaker")], axis=0)
        style = get_line_style(str(basis)) | {"markevery": 3}
        variance_ax.plot(np.arange(len(ranked)) + 1, ranked, label=get_display_name(basis), **style)
    variance_ax.set(title=f"Mean of {table.speaker.nunique()} speakers", xlabel="Component, by rank")
    variance_ax.set_ylabel("Variance explained (%)")
    variance_ax.legend()
    return figure
