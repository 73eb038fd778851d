"""Identification error rates with their intervals, by system and against a setting."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speakerlab.plots.labels import SESSION_NAMES, get_display_name
from speakerlab.plots.style import (
    BLACK,
    GREY,
    add_legend,
    create_figure,
    escape_mathtext,
    get_line_style,
    set_shared_ylabel,
    shade_alternate_rows,
)

ERROR_LABEL = "Identification error (%)"
#: Panels with more rows than this in total are not stacked in the column style.
MAX_STACKED_ROWS = 30
MAX_TITLE_LENGTH = 22
#: The series of a sweep are offset over this fraction of the distance between two values.
SERIES_SPREAD = 0.3


def plot_error_rates(summary: pd.DataFrame, by: str = "condition") -> Figure:
    """Draw each system's error rate and interval, in a panel for each value of the column `by`.

    `summary` has the columns ``system``, ``trials``, ``error``, ``error_low`` and ``error_high``, and optionally
    ``speakers``. Rates are fractions.
    """
    groups, names = list(summary.dropna(subset="error").groupby(by, sort=False)), list(dict.fromkeys(summary.system))
    size, is_wide = (7, 1.1 + 0.19 * len(names)), len(groups) > 1 and len(groups) * len(names) > MAX_STACKED_ROWS
    figure, axes = create_figure(
        1, len(groups), size, wide=is_wide, sharey=True, squeeze=False, gridspec_kw={"wspace": 0.1}
    )
    for ax, (key, group) in zip(axes[0], groups):
        for row in group.to_dict("records"):
            y, style = names.index(row["system"]), get_line_style(row["system"].removeprefix("published-"))
            low, high = 100 * row["error_low"], 100 * row["error_high"]
            ax.plot([low, high], [y, y], color=style["color"])
            ax.plot(100 * row["error"], y, color=style["color"], marker=style["marker"], clip_on=False)
            # A column beside the panel: at the end of an interval, the number would read as the upper bound.
            position = {"xy": (1, y), "xycoords": ax.get_yaxis_transform(), "textcoords": "offset fontsize"}
            ax.annotate(f"{100 * row['error']:.1f}", xytext=(0.3, 0), va="center_baseline", **position)
        counts = [f"{group[column].max():.0f} {column}" for column in ("trials", "speakers") if column in group]
        title_lines = textwrap.wrap(SESSION_NAMES.get(str(key), str(key)), MAX_TITLE_LENGTH)
        title_lines += counts if len(groups) > 1 else [", ".join(counts)]
        max_error = (summary if by == "condition" else group).error_high.max()  # conditions share their scale
        ax.set(xlim=(0, 103 * max_error + 0.5), title=escape_mathtext("\n".join(title_lines)))
        ax.set_xlabel(ERROR_LABEL if len(groups) == 1 else "Error (%)")
        shade_alternate_rows(ax, len(names))
        ax.locator_params(axis="x", steps=[1, 2, 5, 10])
        ax.grid(axis="x", alpha=0.25)
    axes[0, 0].set_yticks(range(len(names)), [escape_mathtext(get_display_name(name)) for name in names])
    return figure


def plot_error_sweeps(tables: Mapping[str, pd.DataFrame], automatic_error: float | None = None) -> Figure:
    """Draw each system's error rate and interval against a setting, with a panel for each table.

    Parameters
    ----------
    tables : mapping of str to DataFrame
        From the setting's axis label to the result of `summarize_sweep`. Its values are spaced evenly, in order.
    automatic_error : float, optional
        The error rate with automatic settings, which is drawn as a horizontal line.
    """
    widths = [table.value.nunique() + 0.5 for table in tables.values()]
    figure, axes = create_figure(1, len(tables), (7, 2.7), sharey=True, squeeze=False, width_ratios=widths)
    for ax, (label, table) in zip(axes[0], tables.items()):
        _draw_sweep(ax, table)
        ax.set_xlabel(label)
        if automatic_error is not None:
            ax.axhline(100 * automatic_error, color=BLACK, linewidth=0.9, linestyle="--", label="Automatic settings")
    axes[0, 0].set_ylim(0, None)
    set_shared_ylabel(figure, ERROR_LABEL)
    add_legend(figure)
    return figure


def _draw_sweep(ax: Axes, table: pd.DataFrame) -> None:
    values, groups = list(dict.fromkeys(table.value)), table.groupby("system", sort=False)
    offsets = SERIES_SPREAD * (np.arange(len(groups)) - (len(groups) - 1) / 2) / len(groups)
    for index, (name, group) in enumerate(groups):
        x, style = [values.index(value) + offsets[index] for value in group.value], get_line_style(str(name), index)
        ax.vlines(x, 100 * group.error_low, 100 * group.error_high, color=style["color"], linewidth=0.7)
        ax.plot(x, 100 * group.error, label=escape_mathtext(get_display_name(name)).lstrip("_"), clip_on=False, **style)
    labels = [value if isinstance(value, str) else f"{value:g}".replace("inf", "∞") for value in values]
    ax.set_xticks(range(len(values)), labels)
    ax.set_xlim(-0.5, len(values) - 0.5)
    ax.grid(axis="y", color=GREY, alpha=0.15)
