"""Figures of the recognizer: its scores, its errors by condition, and who speaks when."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from speakerlab.corpora.rttm import UNKNOWN, Turn
from speakerlab.plots.labels import capitalize_first
from speakerlab.plots.style import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    RED,
    add_legend,
    create_figure,
    escape_mathtext,
    shade_alternate_rows,
)


def _format_condition(name: str) -> str:
    return escape_mathtext(capitalize_first(re.sub(r"\b(an4|vctk|gsm)\b", lambda match: match[0].upper(), name)))


def plot_verdicts(verdicts: pd.DataFrame) -> Figure:
    """Plot each test's best score against its threshold, from `studies.open_set.tabulate_verdicts`."""
    figure, ax = create_figure(size=(7, 2.6))
    styles = {"enrolled, right name": (BLUE, "o"), "enrolled, wrong name": (RED, "s"), "impostor": (GREY, "x")}
    for kind, (color, marker) in styles.items():
        rows = verdicts[verdicts.kind == kind]
        ax.plot(rows.score, rows.threshold, marker, color=color, label=f"{kind.capitalize()} ({len(rows)})")
    anchor = float(verdicts.threshold.median())
    ax.axline((anchor, anchor), slope=1, color=BLACK, lw=0.8, label="Accepted to the right")
    ax.set(xlabel="Best score (log-likelihood ratio)", ylabel="Threshold")
    add_legend(figure)
    return figure


def plot_cosine_distributions(trials: pd.DataFrame, threshold: float) -> Figure:
    """Plot histograms of the target and non-target ``cosine`` of `trials`, and a fixed `threshold`.

    The first bin includes the cosines below it.
    """
    figure, ax = create_figure(size=(7, 2.2))
    edges = np.linspace(-0.3, 1, 40)
    for is_target, label, color, style in [(False, "Non-target", GREY, "--"), (True, "Target", BLUE, "-")]:
        cosines = trials.cosine[trials.target == is_target]
        percentages = 100 * np.histogram(cosines.clip(*edges[[0, -1]]), edges)[0] / max(len(cosines), 1)
        ax.stairs(percentages, edges, color=color, ls=style, lw=1.4, label=f"{label} ({len(cosines)})")
    ax.axvline(threshold, color=RED, lw=1, label="Fixed threshold")
    ax.set(xlabel="Cosine similarity", ylabel="Trials in the bin (%)", ylim=(0, max(30, ax.get_ylim()[1])))
    add_legend(figure)
    return figure


def plot_condition_errors(table: pd.DataFrame) -> Figure:
    """Plot the identification error, false accept rate and miss rate of each ``subset``, for each ``network``."""
    columns = {"error": "Identification\nerror (%)", "accepted_4": "Impostors\naccepted (%)", "missed_4": "Missed (%)"}
    subsets = list(dict.fromkeys(table.subset))
    figure, axes = create_figure(1, 3, size=(7, 1.2 + 0.19 * len(subsets)), wide=True, sharey=True)
    for ax, (column, label) in zip(axes, columns.items()):
        for (network, rows), color, marker in zip(table.groupby("network", sort=False), (BLUE, ORANGE), "o^"):
            positions = [subsets.index(name) for name in rows.subset]
            name = escape_mathtext(f"Network: {network}")
            ax.plot(100 * rows[column], positions, marker, color=color, label=name, clip_on=False)
        ax.set(xlabel=label, xlim=(0, None))
        ax.grid(axis="x", alpha=0.25)
        shade_alternate_rows(ax, len(subsets))
    axes[1].axvline(5, color=RED, lw=1, label="Requested rate")
    axes[1].set_xlim(0, max(6, axes[1].get_xlim()[1]))
    axes[0].set_yticks(range(len(subsets)), map(_format_condition, subsets))
    add_legend(figure)
    return figure


def plot_turns(hypothesis: Sequence[Turn], reference: Sequence[Turn] = ()) -> Figure:
    """Plot who was named when, over who really spoke."""
    names = [*sorted({turn.speaker for turn in [*hypothesis, *reference]} - {UNKNOWN}), UNKNOWN]
    figure, ax = create_figure(size=(7, 1.2 + 0.3 * len(names)))
    for turns, height, color, label in [
        (reference, 0.8, "#CCCCCC", "Who spoke"),
        (hypothesis, 0.3, BLUE, "Who was named"),
    ]:
        if turns:
            starts_s, stops_s = np.array([turn[:2] for turn in turns]).T
            rows = [names.index(turn.speaker) for turn in turns]
            ax.barh(rows, stops_s - starts_s, height, starts_s, color=color, label=label)
    ax.set_yticks(range(len(names)), map(escape_mathtext, names))
    ax.set(xlabel="Time (s)", ylim=(len(names) - 0.4, -0.6))
    add_legend(figure)
    return figure
