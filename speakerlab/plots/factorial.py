"""Figures of the factorial study. The tables are those of `studies.factorial`, with a column ``corpus``."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speakerlab.plots.labels import capitalize_first
from speakerlab.plots.style import (
    BLACK,
    add_legend,
    create_figure,
    escape_mathtext,
    get_line_style,
    shade_alternate_rows,
)

LEVEL_NAMES = {
    "spherical": "spherical GMM",
    "diag": "diagonal GMM",
    "full": "full GMM",
    "generalized": "GGMM",
    "none": "no transform",
    "rotation": "random rotation",
    "ica": "ICA",
    "ml": "ML",
    "gpd": "GPD",
    "gpd + jitter": "GPD with jitter",
}
CONDITION_NAMES = {"clean": "3 s", "short": "1 s of speech", "noise": "3 s in noise", "room": "3 s in a room"}
#: The axis of differences is linear up to about this many percentage points, and logarithmic beyond.
LINEAR_RANGE_POINTS = 2.0
DIFFERENCE_TICKS_POINTS = np.array([-50, -10, -2, 0, 2, 10, 50])
#: The series of one row are offset over this fraction of its height.
SERIES_SPREAD = 0.8


def format_contrasts(effects: pd.DataFrame) -> pd.Series:
    """Return a label such as "GGMM vs diagonal GMM" for each row, from its ``level`` and ``reference``."""
    labels = effects.level.replace(LEVEL_NAMES) + " vs " + effects.reference.replace(LEVEL_NAMES)
    return labels.map(capitalize_first)


def _format_levels(table: pd.DataFrame, factors: list[str]) -> pd.Series:
    return table[factors].replace(LEVEL_NAMES).agg(", ".join, axis=1).map(capitalize_first)


def _create_corpus_panels(table: pd.DataFrame, row_height_in: float) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Create a panel for each corpus and a row for each ``label``. Return each panel's rows with their ``y``."""
    labels = list(dict.fromkeys(table.label))
    groups = table.assign(y=table.label.map(labels.index)).groupby("corpus", sort=False)
    size = (7, 1 + row_height_in * len(labels))
    figure, axes = create_figure(1, len(groups), size, wide=True, squeeze=False)
    for ax, (corpus, group) in zip(axes[0], groups):
        ax.set_title(escape_mathtext(f"{corpus}\n{group.speakers.max()} speakers"))
        ax.set_yticks([])  # not `sharey`, whose hidden ticks are too slow for a control
        shade_alternate_rows(ax, len(labels))
    axes[0, 0].set_yticks(range(len(labels)), labels)
    return figure, [(ax, group) for ax, (_, group) in zip(axes[0], groups)]


def _scale_differences(points: pd.Series | np.ndarray) -> np.ndarray:
    return np.arcsinh(np.asarray(points, float) / LINEAR_RANGE_POINTS)


def _plot_differences(table: pd.DataFrame, is_significant: pd.Series) -> Figure:
    conditions = list(dict.fromkeys(table.condition))
    label_height_in = 0.04 + 0.16 * (1 + table.label.str.count("\n").max())
    figure, panels = _create_corpus_panels(table, max(label_height_in, 0.1 * len(conditions)))
    for ax, group in panels:
        ax.axvline(0, color=BLACK, linewidth=0.7)
        for condition, rows in group.groupby("condition", sort=False):
            index = conditions.index(condition)
            style: Any = get_line_style("", list(CONDITION_NAMES).index(str(condition))) | {"linestyle": "", "ms": 3.5}
            y = rows.y.to_numpy() + SERIES_SPREAD * (index - (len(conditions) - 1) / 2) / len(conditions)
            x, low, high = (_scale_differences(100 * rows[f"difference{end}"]) for end in ("", "_low", "_high"))
            is_filled = is_significant[rows.index].to_numpy()
            ax.hlines(y, low, high, color=style["color"], linewidth=0.9)
            ax.plot(x[is_filled], y[is_filled], label=CONDITION_NAMES[str(condition)], **style)
            ax.plot(x[~is_filled], y[~is_filled], markerfacecolor="white", markeredgewidth=0.7, **style)
        ax.grid(axis="x", alpha=0.25)
    limit = 1.05 * _scale_differences(100 * table[["difference_low", "difference_high"]].abs().max()).max(initial=2.3)
    positions = _scale_differences(DIFFERENCE_TICKS_POINTS)
    for ax, _ in panels:
        ax.set_xticks(positions, [str(tick).replace("-", "−") for tick in DIFFERENCE_TICKS_POINTS])
        ax.set_xlim(-limit, limit)
    if len(panels) % 2:
        panels[len(panels) // 2][0].set_xlabel("Change in error (percentage points)\n← fewer errors     more errors →")
    else:  # no panel is in the middle, and each is too narrow for that label
        for ax, _ in panels:
            ax.set_xlabel("Change in error\n(percentage points)")
    return figure


def plot_effects(effects: pd.DataFrame) -> Figure:
    """Draw each contrast of `estimate_effects` with its interval. A marker is filled if its verdict is significant."""
    labels = format_contrasts(effects).str.replace(" vs ", "\nvs ")
    figure = _plot_differences(effects.assign(label=labels), effects.verdict != "not shown")
    add_legend(figure)
    return figure


def plot_conditional_effects(effects: pd.DataFrame) -> Figure:
    """Draw one contrast and condition of `estimate_conditional_effects`. Filled markers' intervals exclude 0."""
    factors = [name for name in ("density", "transform", "training") if name != effects.factor.iloc[0]]
    excludes_zero = effects.difference_low * effects.difference_high > 0
    return _plot_differences(effects.assign(label=_format_levels(effects, factors)), excludes_zero)


def plot_cell_errors(errors: pd.DataFrame) -> Figure:
    """Draw the error rate of each density, transform and training, from `summarize_counts` of one condition."""
    figure, panels = _create_corpus_panels(errors.assign(label=_format_levels(errors, ["density", "transform"])), 0.21)
    for ax, group in panels:
        for index, (training, rows) in enumerate(group.groupby("training", sort=False)):
            style: Any = get_line_style("", index) | {"linestyle": "", "fillstyle": "none" if index == 0 else "full"}
            ax.plot(
                100 * rows.error, rows.y + 0.2 * (index - 1), label=LEVEL_NAMES[str(training)], clip_on=False, **style
            )
        ax.set(xlabel="Error (%)", xlim=(0, 105 * group.error.max() + 1))
        ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
        ax.grid(axis="x", alpha=0.25)
    add_legend(figure)
    return figure
