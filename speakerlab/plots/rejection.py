"""Figures of the thesis's rejection experiment. The tables are those of `studies.rejection`, and hold counts."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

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
    shade_alternate_rows,
)

IMPOSTOR_TICKS = np.array([0, 1, 3, 10, 25, 50])


def plot_rejection_threshold(trials: pd.DataFrame, threshold: float) -> Figure:
    """Draw the statistic of each of `trials`, which share a system and rule, and count the outcomes of `threshold`."""
    figure, ax = create_figure(size=(7, 1.9))
    is_accepted = trials.statistic > threshold
    is_right = np.where(trials.is_customer, is_accepted & trials.is_identified, ~is_accepted)
    y = np.where(trials.is_customer, 1, 0) + np.linspace(-0.3, 0.3, len(trials))
    outcomes = [
        ("Right", is_right, GREY, "o"),
        ("Error True", ~is_right & ~trials.is_customer, RED, "X"),
        ("Error False", ~is_right & trials.is_customer, BLUE, "s"),
    ]
    for label, mask, color, marker in outcomes:
        ax.plot(trials.statistic[mask], y[mask], marker, color=color, label=f"{label} ({mask.sum()})")
    ax.axvline(threshold, color=BLACK, label="Threshold")
    ax.set_yticks([0, 1], ["Impostors", "Customers"])
    ax.set(xlabel=f"{trials.rule.iloc[0].capitalize()} (nats per frame)", ylim=(-0.5, 1.5))
    add_legend(figure)
    return figure


def plot_rejection_curves(curves: pd.DataFrame, published: pd.DataFrame | None = None) -> Figure:
    """Draw Error False against Error True over all thresholds, in a panel for each rule and number of customers.

    Parameters
    ----------
    curves : DataFrame
        From `tabulate_curves`.
    published : DataFrame, optional
        From `load_published_tables`. Each of its thresholds is drawn as a point.
    """
    shape = curves.rule.nunique(), curves.customers.nunique()
    figure, axes = create_figure(*shape, (7, 0.3 + 2 * shape[0]), squeeze=False)
    for ax, ((rule, customer_count), panel) in zip(axes.flat, curves.groupby(["rule", "customers"])):
        for index, (name, curve) in enumerate(panel.groupby("system", sort=False)):
            style = get_line_style(str(name).removeprefix("published-"), index) | {"marker": ""}
            ax.plot(np.sqrt(curve.error_true), curve.error_false, label=get_display_name(name), **style)
        if published is not None:
            points = published[published.customers == customer_count].drop_duplicates(["error_true", "error_false"])
            ax.plot(np.sqrt(points.error_true), points.error_false, "x", color=RED, label="Thesis, on TIMIT")
        ax.plot(0, customer_count, "o", color=BLACK, label="Reject everyone")
        ticks = IMPOSTOR_TICKS[panel.error_true.max() >= IMPOSTOR_TICKS]
        ax.set_xticks(np.sqrt(ticks), list(map(str, ticks)))
        ax.locator_params(axis="y", integer=True, nbins=5)
        ax.set_title(f"{customer_count} customers, {rule}")
    for ax in axes[-1]:
        ax.set_xlabel("Error True (impostors)")
    set_shared_ylabel(figure, "Error False\n(customers)")
    add_legend(figure)
    return figure


def plot_rejection_summary(summary: pd.DataFrame) -> Figure:
    """Draw Right at the best and the held-out threshold, for each system and rule, by number of customers.

    `summary` is from `summarize_rejection`, with the thesis's best count, or NaN, in a column ``thesis``.
    """
    labels = summary.system.map(get_display_name) + np.where(summary.cohort, ", cohort: ", ": ") + summary.rule
    rows, groups = list(dict.fromkeys(labels)), summary.groupby("customers")
    figure, axes = create_figure(
        1, len(groups), (7, 0.8 + 0.19 * len(rows)), wide=True, sharey=True, squeeze=False, gridspec_kw={"wspace": 0.08}
    )
    for ax, (customer_count, group) in zip(axes[0], groups):
        y = [rows.index(label) for label in labels[group.index]]
        ax.axvline(group.reject_all.iloc[0], color=GREY, linestyle="--", label="Reject everyone")
        ax.hlines(y, group.right_fixed_low, group.right_fixed_high, color=BLUE)
        ax.plot(group.right_fixed, y, "o", color=BLUE, label="Held-out threshold")
        ax.plot(group.right_best, y, "D", color=BLACK, fillstyle="none", label="Best threshold")
        if group.thesis.notna().any():
            ax.plot(group.thesis, y, "x", color=RED, label="Thesis, best threshold")
        ax.set(title=f"{customer_count} customers", xlabel=f"Right, of {group.speakers.iloc[0]}")
        ax.locator_params(axis="x", integer=True, nbins=4)
        ax.grid(axis="x", alpha=0.25)
        shade_alternate_rows(ax, len(rows))
    axes[0, 0].set_yticks(range(len(rows)), list(map(escape_mathtext, rows)))
    add_legend(figure)
    return figure
