"""Figures of single trials: detection trade-offs, confusions, and the tests on which two systems differ."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from speakerlab import metrics
from speakerlab.evaluation.summary import collect_detection_scores, compare_systems
from speakerlab.plots.detection import RATE_FLOOR
from speakerlab.plots.labels import get_display_name
from speakerlab.plots.style import (
    BLACK,
    BLUE,
    GREY,
    RED,
    add_legend,
    create_figure,
    escape_mathtext,
    get_line_style,
    set_shared_ylabel,
)

DET_TICKS_PERCENT = np.array([0.1, 1, 5, 20, 50, 80, 95])
DET_LIMITS = tuple(ndtri([0.001, 0.9]))
MAX_LISTED_SPEAKERS, MAX_NAME_LENGTH = 12, 16
#: The DET curves of one family share a panel. Systems that are not listed share another.
FAMILIES = {
    "Chen": ("mfcc-gmm", "white-gmm", "ica-gmm", "mfcc-gpd", "ica-gpd"),
    "Jang and Oh": ("waveform-fourier", "waveform-pca", "waveform-ica"),
    "Suryakumari et al.": ("mfcc-ica-ggmm", "imfcc-ica-ggmm", "fused-ica-ggmm", "fused-ica-ggmm-gpd"),
    "Later methods": ("gmm-ubm", "ivector-plda", "recognizer"),
}


def _format_name(system: object) -> str:
    return escape_mathtext(get_display_name(system)).lstrip("_")


def _convert_to_deviates(rates: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(rates, RATE_FLOOR, 1 - RATE_FLOOR))


def _format_det_axes(ax: Axes) -> None:
    ax.plot(DET_LIMITS, DET_LIMITS, color=GREY, linewidth=0.5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ndtri(DET_TICKS_PERCENT / 100), [f"{tick:g}" for tick in DET_TICKS_PERCENT])
    ax.set(xlim=DET_LIMITS, ylim=DET_LIMITS, xlabel="False acceptance (%)", ylabel="False rejection (%)")
    ax.grid(alpha=0.25)


def _draw_det_curve(ax: Axes, targets: np.ndarray, non_targets: np.ndarray, **style: object) -> None:
    """Draw the curve, with the rates that are below the axes' limits on the axes."""
    deviates = _convert_to_deviates(np.array(metrics.det_curve(targets, non_targets)[:2]))
    line_style: Any = style | {"marker": ""}
    ax.plot(*np.maximum(deviates, DET_LIMITS[0] + 0.02), **line_style)


def plot_det_by_family(trials: pd.DataFrame) -> Figure:
    """Draw each system's DET curve from the result of `run_trials`, with a marker at its EER, by `FAMILIES`."""
    families = {system: family for family, systems in FAMILIES.items() for system in systems}
    groups = list(trials.groupby(trials.system.map(families).fillna("Other systems"), sort=False))
    row_count = (len(groups) + 1) // 2
    figure, axes = create_figure(row_count, min(len(groups), 2), (7, 3 * row_count), squeeze=False)
    for ax, (family, family_trials) in zip(axes.flat, groups):
        for index, (name, group) in enumerate(family_trials.groupby("system", sort=False)):
            scores = collect_detection_scores(group)
            eer, style = metrics.eer(*scores), get_line_style(str(name), index)
            _draw_det_curve(ax, *scores, **style)
            eer_deviate = np.clip(_convert_to_deviates(np.array(eer)), *DET_LIMITS)
            ax.plot(eer_deviate, eer_deviate, label=f"{_format_name(name)} ({eer:.1%})", zorder=3, **style)
        _format_det_axes(ax)
        ax.set(title=str(family), ylim=(DET_LIMITS[0], ndtri(0.99)))  # leaves space for the legend above the curves
        ax.legend(loc="upper right", frameon=True, edgecolor="none", framealpha=0.85, labelspacing=0.2, borderaxespad=0)
    for ax in axes.flat[len(groups) :]:
        ax.set_visible(False)
    return figure


def plot_operating_point(targets: np.ndarray, non_targets: np.ndarray, threshold: float) -> Figure:
    """Draw the histograms of target and non-target scores with `threshold`, and its point on their DET curve."""
    figure, (score_ax, det_ax) = create_figure(1, 2, (7, 2.6))
    scores = np.concatenate([targets, non_targets, [threshold]])
    edges = np.histogram_bin_edges(scores[np.isfinite(scores)], 30)
    for label, values, color, linestyle in [("Non-target", non_targets, GREY, "--"), ("Target", targets, BLUE, "-")]:
        percentages = 100 * np.histogram(values, edges)[0] / len(values)
        score_ax.stairs(percentages, edges, color=color, linestyle=linestyle, label=f"{label} ({len(values)})")
    score_ax.axvline(threshold, color=RED, label="Threshold")
    score_ax.set(xlabel="Score", ylabel="Scores in the bin (%)")
    rates = np.array([np.mean(non_targets >= threshold), np.mean(targets < threshold)])
    _draw_det_curve(det_ax, targets, non_targets, color=BLUE)
    det_ax.plot(*np.clip(_convert_to_deviates(rates), *DET_LIMITS), "o", color=RED, markersize=7, clip_on=False)
    _format_det_axes(det_ax)
    det_ax.set_title(f"{100 * rates[0]:.1f} % accepted, {100 * rates[1]:.1f} % rejected")
    add_legend(figure)
    return figure


def plot_confusions(trials: pd.DataFrame) -> Figure:
    """Draw each system's confusion matrix from the trials of one subset. A marker's area is its count of tests."""
    groups = list(trials[trials.label >= 0].groupby("system", sort=False))
    figure, axes = create_figure(1, len(groups), (7, 2.6), squeeze=False, sharey=True)
    for ax, (name, group) in zip(axes[0], groups):
        counts = metrics.confusion(np.stack(group.scores.tolist()), group.label.to_numpy())
        rows, columns = np.nonzero(counts)
        areas = counts[rows, columns] / group.label.value_counts().max() * min(150 / len(counts), 12) ** 2
        for label, mask, color, marker in [
            ("Correct", rows == columns, GREY, "s"),
            ("Error", rows != columns, RED, "o"),
        ]:
            if mask.any():
                ax.scatter(columns[mask] + 1, rows[mask] + 1, areas[mask], color, marker=marker, lw=0, label=label)
        ax.set(xlim=(0.3, len(counts) + 0.7), ylim=(len(counts) + 0.7, 0.3), xlabel="Identified speaker")
        ax.set_title(f"{_format_name(name)}\n{group.wrong.sum()} of {len(group)} wrong")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True))
    set_shared_ylabel(figure, "True speaker")
    add_legend(figure)
    return figure


def _compute_relative_margins(trials: pd.DataFrame) -> np.ndarray:
    """Return each true speaker's score minus the best competitor's, over the median magnitude; 0 without speech."""
    margins = np.array([
        scores[label] - np.delete(scores, label).max() if np.isfinite(scores).all() else 0.0
        for scores, label in zip(trials.scores, trials.label)
    ])  # fmt: skip
    return margins / (np.median(np.abs(margins)) or 1)


def plot_disagreements(trials: pd.DataFrame, first: str, second: str) -> Figure:
    """Draw each test's margin under the systems `first` and `second`, and the speakers on whom only one of them errs.

    `trials` is the result of one call of `run_trials`, in which all systems have the same tests in the same order.
    """
    pair = [trials[(trials.system == name) & (trials.label >= 0)] for name in (first, second)]
    (x, y), (first_wrong, second_wrong) = map(_compute_relative_margins, pair), (t.wrong.to_numpy() for t in pair)
    only = {"Only first wrong": first_wrong & ~second_wrong, "Only second wrong": second_wrong & ~first_wrong}
    outcomes = only | {"Both wrong": first_wrong & second_wrong, "Both right": ~first_wrong & ~second_wrong}
    figure, (margin_ax, speaker_ax) = create_figure(1, 2, (7, 3), width_ratios=[2, 1])
    for (label, mask), color, marker in zip(outcomes.items(), (RED, BLUE, BLACK, GREY), "<vx."):
        margin_ax.plot(x[mask], y[mask], marker, color=color, label=f"{label} ({mask.sum()})")
    margin_ax.axhline(0, color=GREY, linewidth=0.5)
    margin_ax.axvline(0, color=GREY, linewidth=0.5)
    margin_ax.set(xlabel=f"First: {_format_name(first)}", ylabel=f"Second: {_format_name(second)}")
    margin_ax.set_title("True speaker's margin / median margin")
    add_legend(figure)

    counts = pd.DataFrame(only).groupby(pair[0].speaker.to_numpy()).sum()
    counts = counts.loc[counts.sum(axis=1).loc[lambda total: total > 0].nlargest(MAX_LISTED_SPEAKERS).index]
    for (_, values), sign, color in zip(counts.items(), (-1, 1), (RED, BLUE)):
        speaker_ax.hlines(range(len(counts)), 0, sign * values.to_numpy(), color=color, linewidth=6)
    speaker_ax.axvline(0, color=GREY, linewidth=0.5)
    speaker_ax.set_yticks(range(len(counts)), [escape_mathtext(name[:MAX_NAME_LENGTH]) for name in counts.index])
    limit = counts.to_numpy().max(initial=1)
    speaker_ax.set_xticks([-limit, 0, limit], [f"{limit}\nfirst", "0", f"{limit}\nsecond"])
    speaker_ax.set(xlim=(-1.2 * limit, 1.2 * limit), ylim=(max(len(counts), 1) - 0.5, -0.5))
    p_value = compare_systems(trials, [(first, second)]).p_value[0]
    speaker_ax.set_title(f"Errors by speaker\np = {p_value:.2g}")
    return figure
