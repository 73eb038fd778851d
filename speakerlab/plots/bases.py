"""Figures of waveform bases. A table of `functions` has one row per basis function, as `studies.bases` makes it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.signal
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from speakerlab.features.segments import SEGMENT_LENGTH, SEGMENT_RATE_HZ
from speakerlab.plots.labels import SESSION_NAMES, capitalize_first, get_display_name
from speakerlab.plots.style import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    create_figure,
    escape_mathtext,
    get_line_style,
    set_shared_ylabel,
)

SEX_STYLES = {"F": ("Women", ORANGE, "^--"), "M": ("Men", BLUE, "o-")}
#: Overrides of `get_line_style`, whose triangles look alike in a dense scatter plot.
SCATTER_STYLES: dict[str, dict[str, Any]] = {
    "pca": {"marker": "o", "markerfacecolor": "none", "markeredgewidth": 0.6},
    "ica": {"marker": "o", "markeredgewidth": 0},
    "random": {"marker": "x", "markeredgewidth": 0.6},
}
UPSAMPLING_FACTOR = 5  # as in Figure 1 of Jang and Oh (2002)
SEGMENT_MS = 1000 * SEGMENT_LENGTH / SEGMENT_RATE_HZ
NYQUIST_KHZ = SEGMENT_RATE_HZ / 2000
FREQUENCY_BIN_KHZ = 0.5
COEFFICIENT_LIMIT = 8  # standard deviations


def _upsample_function(function: np.ndarray) -> np.ndarray:
    return scipy.signal.resample_poly(function, UPSAMPLING_FACTOR, 1)


def _plot_grid_cell(ax: Axes, function: np.ndarray, column: int, row: int, height: float, **style: Any) -> None:
    values = _upsample_function(function)
    ax.plot(column + np.linspace(0.08, 0.92, len(values)), height * values - row, **style)


def plot_function_rows(rows: Mapping[str, np.ndarray]) -> Figure:
    """Plot a labeled row for each array of shape (n_functions, 64), with each function scaled to its peak."""
    figure, ax = create_figure(size=(7, 0.2 + 0.65 * len(rows)), wide=True)
    for row, functions in enumerate(rows.values()):
        for column, function in enumerate(functions):
            _plot_grid_cell(ax, function, column, row, 0.4 / np.abs(function).max(), color=BLUE, lw=0.6)
    column_count = max(map(len, rows.values()))
    ax.vlines(range(1, column_count), 0.5 - len(rows), 0.5, color="0.8", lw=0.5)
    ax.set_yticks(-np.arange(len(rows)), [escape_mathtext(label) for label in rows])
    ax.set(xticks=[], xlim=(0, column_count), ylim=(0.5 - len(rows), 0.5), frame_on=False)
    ax.tick_params(length=0)
    return figure


def plot_function(row: pd.Series) -> Figure:
    """Plot one row of a table of functions, with its Gabor fit, in time and in frequency."""
    figure, (left, right) = create_figure(1, 2, (7, 2.5))
    n_fft = 8 * SEGMENT_LENGTH
    curves = [
        ("fitted", f"Gabor fit, R² = {row['r_squared']:.2f}", ORANGE, 2.5),
        ("function", "Basis function", BLACK, 0.8),
    ]
    for column, label, color, width in curves:
        values = _upsample_function(row[column]) / np.abs(row["function"]).max()
        left.plot(np.linspace(0, SEGMENT_MS, len(values), endpoint=False), values, color=color, lw=width)
        magnitude = np.abs(np.fft.rfft(row[column], n_fft)) / np.abs(np.fft.rfft(row["function"], n_fft)).max()
        right.plot(np.linspace(0, NYQUIST_KHZ, len(magnitude)), magnitude, color=color, lw=width, label=label)
    left.set(xlabel="Time (ms)", ylabel="Relative amplitude", ylim=(-1.3, 1.3))
    right.set(xlabel="Frequency (kHz)", ylabel="Relative magnitude", ylim=(0, 1.1))
    add_legend(figure)
    return figure


def plot_gallery(functions: pd.DataFrame) -> Figure:
    """Plot the 64 `functions` of one basis in order of frequency, each over its Gabor fit."""
    figure, ax = create_figure(size=(7, 6), wide=True)
    for index, entry in enumerate(functions.sort_values("frequency_hz").to_dict("records")):
        row, column = divmod(index, 8)
        height = 0.33 / np.abs(entry["function"]).max()
        _plot_grid_cell(ax, entry["fitted"], column, row, height, color=ORANGE, lw=1.6)
        _plot_grid_cell(ax, entry["function"], column, row, height, color=BLACK, lw=0.45)
        label = f"{entry['frequency_hz']:.0f} Hz"
        ax.text(column + 0.5, -row - 0.53, label, ha="center", size=8, color="0.3")
    ax.set(xlim=(0, 8), ylim=(-7.6, 0.4))
    ax.axis("off")
    figure.legend(ax.lines[:2], ["Gabor fit", "Basis function"], loc="outside lower center", ncols=2)
    return figure


def plot_tiling(functions: pd.DataFrame, bases: Sequence[str]) -> Figure:
    """Plot each function as an ellipse of one standard deviation of its energy, in a panel for each of `bases`."""
    figure, axes = create_figure(1, len(bases), (7, 3), sharey=True)
    for ax, basis in zip(axes, bases):
        color = get_line_style(basis)["color"]
        for row in functions[functions["basis"] == basis].to_dict("records"):
            center = row["centre_ms"], row["centre_hz"] / 1000
            size = 2 * row["spread_ms"], 2 * row["spread_hz"] / 1000
            ax.add_patch(Ellipse(center, *size, facecolor=(color, 0.15), edgecolor=(BLACK, 0.45), lw=0.4))
        ax.set(xlim=(0, SEGMENT_MS), ylim=(0, NYQUIST_KHZ), xlabel="Time (ms)", title=get_display_name(basis))
    set_shared_ylabel(figure, "Frequency (kHz)")
    return figure


def plot_gabor_likeness(functions: pd.DataFrame) -> Figure:
    """Plot the distribution of the Gabor fits' R² for each basis, and the spreads in time and frequency."""
    figure, (left, right) = create_figure(1, 2, (7, 3.1))
    for basis, group in functions.groupby("basis", sort=False):
        style = get_line_style(str(basis)) | {"markersize": 3.5} | SCATTER_STYLES.get(str(basis), {})
        left.ecdf(group.r_squared, label=get_display_name(basis), markevery=0.15, **style)
        right.plot(group.spread_ms, group.spread_hz, alpha=0.7, rasterized=True, **style | {"linestyle": ""})
    spread_ms = np.geomspace(functions.spread_ms.min(), 3, 50)
    right.plot(spread_ms, 1000 / (4 * np.pi * spread_ms), lw=0.8, color=BLACK, label="Uncertainty limit")
    left.set(xlabel="R² of the Gabor fit", ylabel="Cumulative fraction")
    right.set(xlabel="Spread in time (ms)", ylabel="Spread in frequency (Hz)", yscale="log")
    right.set_yticks([30, 100, 300, 1000], ["30", "100", "300", "1000"])
    add_legend(figure)
    return figure


def plot_spread_by_sex(functions: pd.DataFrame) -> Figure:
    """Plot the median and quartiles of the spreads in frequency and in time, in bins of center frequency."""
    figure, axes = create_figure(1, 2, (7, 2.9))
    for sex, group in functions.groupby("sex"):
        name, color, line_format = SEX_STYLES.get(str(sex), ("Sex unknown", GREY, "s:"))
        bin_centers_khz = (group.centre_hz / 1000 // FREQUENCY_BIN_KHZ + 0.5) * FREQUENCY_BIN_KHZ
        for ax, column in zip(axes, ("spread_hz", "spread_ms")):
            low, median, high = (group[column].groupby(bin_centers_khz).quantile(q) for q in (0.25, 0.5, 0.75))
            ax.plot(median, line_format, color=color, label=f"{name} ({group.speaker.nunique()})")
            ax.fill_between(median.index, low, high, color=color, alpha=0.15, lw=0)
    for ax, label in zip(axes, ("Spread in frequency (Hz)", "Spread in time (ms)")):
        ax.set(xlabel="Centre frequency (kHz)", ylabel=label, xlim=(0, NYQUIST_KHZ), ylim=(0, None))
    add_legend(figure)
    return figure


def plot_solver_histories(histories: Mapping[str, np.ndarray]) -> Figure:
    """Plot each solver's gain, in a panel of its own, from rows of step and mean log-likelihood in nats."""
    figure, axes = create_figure(1, len(histories), (7, 2.7), sharey=True, squeeze=False)
    for ax, (solver, history) in zip(axes[0], histories.items()):
        gain = history[:, 1] - history[0, 1]
        ax.plot(history[:, 0], gain, "o-", markersize=3)
        ax.annotate(f"{gain[-1]:.1f}", (history[-1, 0], gain[-1]), (0, 5), textcoords="offset points", ha="center")
        ax.set(title=capitalize_first(solver), xlabel="Step")
        ax.margins(x=0.08, y=0.12)
        ax.grid(axis="y", alpha=0.25)
    axes[0, 0].set_ylim(0, None)
    set_shared_ylabel(figure, "Log-likelihood gain\n(nats per segment)")
    return figure


def plot_coefficient_histograms(coefficients: Mapping[str, np.ndarray]) -> Figure:
    """Plot the pooled histogram of each basis's unit-variance `coefficients`, of shape (n_segments, 64)."""
    figure, ax = create_figure(size=(7, 2.8))
    edges = np.linspace(-12, 12, 122)
    for basis, values in coefficients.items():
        density = np.histogram(values, edges, density=True)[0]
        style = get_line_style(basis) | {"marker": ""}
        ax.semilogy((edges[1:] + edges[:-1]) / 2, density, label=get_display_name(basis), **style)
    ax.semilogy(edges, np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi), color=BLACK, lw=0.8, label="Gaussian")
    ax.set(xlabel="Coefficient (standard deviations)", ylabel="Density", ylim=(1e-5, 10))
    ax.legend()
    return figure


def plot_coefficient_pairs(coefficients: Mapping[str, np.ndarray], pair: tuple[int, int]) -> Figure:
    """Plot, for each basis, the joint histogram of one pair and the correlation of the magnitudes of all pairs.

    Parameters
    ----------
    coefficients : mapping of basis to ndarray of shape (n_segments, 64)
        Coefficients of variance 1.
    pair : tuple of int
        The two coefficients of the histogram, numbered from 1.
    """
    figure, axes = create_figure(2, len(coefficients), (7, 4.4), sharey="row")
    edges, count_scale = np.linspace(-COEFFICIENT_LIMIT, COEFFICIENT_LIMIT, 42), LogNorm(1, 1000)
    ticks = [-COEFFICIENT_LIMIT, 0, COEFFICIENT_LIMIT]
    for (top, bottom), (basis, values) in zip(axes.T, coefficients.items()):
        *_, counts = top.hist2d(
            *values[:, np.subtract(pair, 1)].T, edges, norm=count_scale, cmap="viridis", rasterized=True
        )
        top.set(title=get_display_name(basis), xlabel=f"$s_{{{pair[0]}}}$", aspect=1, xticks=ticks, yticks=ticks)
        extent = (0.5, values.shape[1] + 0.5) * 2
        correlations = bottom.imshow(np.corrcoef(np.abs(values).T), vmin=0, vmax=1, origin="lower", extent=extent)
        bottom.set_xlabel("Coefficient")
    axes[0, 0].set_ylabel(f"$s_{{{pair[1]}}}$")
    axes[1, 0].set_ylabel("Coefficient")
    figure.colorbar(counts, ax=axes[0], label="Segments", extend="max", format="%g", aspect=12)
    figure.colorbar(correlations, ax=axes[1], label="Correlation of\nmagnitudes", aspect=12)
    return figure


def plot_error_by_duration(error_rates: pd.DataFrame) -> Figure:
    """Plot each basis's identification error and its interval against test duration, in a panel for each condition."""
    conditions = list(error_rates.groupby("condition"))
    figure, axes = create_figure(1, len(conditions), (7, 2.8), sharey=True, squeeze=False)
    for ax, (condition, table) in zip(axes[0], conditions):
        for system, group in table.groupby("system", sort=False):
            style = get_line_style(str(system))
            ax.plot(group["value"], 100 * group.error, label=get_display_name(system), **style)
            ax.fill_between(
                group["value"], 100 * group.error_low, 100 * group.error_high, color=style["color"], alpha=0.15, lw=0
            )
        title_parts = SESSION_NAMES.get(str(condition), str(condition)), f"{table.trials.max()} tests"
        ax.set_title(escape_mathtext(", ".join(filter(None, title_parts))))
        ax.set(xlabel="Speech in a test", ylim=(0, 100), xmargin=0.1)
        ax.grid(alpha=0.25)
    set_shared_ylabel(figure, "Identification error (%)")
    add_legend(figure)
    return figure
