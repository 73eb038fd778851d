"""Figures of the low-dimensional examples in the theory notebooks."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from speakerlab import gennorm
from speakerlab.plots.labels import capitalize_first
from speakerlab.plots.style import BLACK, BLUE, GREEN, GREY, ORANGE, PALETTE, add_legend, create_figure

BOUNDARY_GRID_SIZE = 60  # points on each axis
STANDARD_AXIS = np.linspace(-6, 6, 401)  # in standard deviations


def plot_scatter(ax: Axes, points: np.ndarray, title: str, color: str = GREY, marker_area: float = 3) -> None:
    """Plot `points`, of shape (n_points, 2). `marker_area` is in square points."""
    ax.scatter(points[:, 0], points[:, 1], s=marker_area, lw=0, color=color, alpha=0.6, rasterized=True)
    ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$")


def plot_components(ax: Axes, means: np.ndarray, variances: np.ndarray) -> None:
    """Plot diagonal Gaussians, with parameters of shape (n_components, 2), as ellipses of two standard deviations."""
    for index, (mean, variance) in enumerate(zip(means, variances)):
        ax.add_patch(Ellipse(mean, *4 * np.sqrt(variance), fill=False, lw=1.6, color=PALETTE[index % len(PALETTE)]))


def plot_boundary(
    ax: Axes, compute_margin: Callable[[np.ndarray], np.ndarray], points: np.ndarray, labels: np.ndarray, title: str
) -> None:
    """Plot two classes and a decision boundary, and append the error rate to the title.

    Parameters
    ----------
    ax : Axes
    compute_margin : callable
        Maps points of shape (n, 2) to values of shape (n,) that are positive for class 1.
    points : ndarray of shape (n_points, 2)
    labels : ndarray of shape (n_points,), 0 or 1
    title : str
    """
    title += f"\n{np.mean((compute_margin(points) > 0) != labels):.1%} error"
    for label, color, marker in [(0, BLUE, "."), (1, ORANGE, "x")]:
        ax.plot(*points[labels == label].T, marker, color=color, ms=2.5, mew=0.6, alpha=0.8, rasterized=True)
    ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$")
    ax.locator_params(nbins=4, integer=True)
    x, y = np.meshgrid(*np.linspace(points.min(0), points.max(0), BOUNDARY_GRID_SIZE).T)
    margins = compute_margin(np.c_[x.ravel(), y.ravel()]).reshape(x.shape)
    ax.contour(x, y, margins, [0], colors=BLACK, linewidths=1)


def plot_contrasts(
    curves: Mapping[str, Sequence[float]], source_angles: Sequence[float], angle: float, projection: np.ndarray
) -> Figure:
    """Plot measures of non-Gaussianity against direction, and the histogram in one direction.

    Parameters
    ----------
    curves : mapping of axis label to values at 0, 1, ... degrees
    source_angles : sequence of float
        Directions of the true sources, in degrees.
    angle : float
        Selected direction, in degrees.
    projection : ndarray of shape (n_samples,)
        The whitened data in that direction.
    """
    figure, (*axes, histogram) = create_figure(1, len(curves) + 1, (7, 2.2))
    for ax, (label, values) in zip(axes, curves.items()):
        ax.plot(values)
        ax.vlines(source_angles, 0, 1, GREY, ":", label="True sources", transform=ax.get_xaxis_transform())
        ax.axvline(angle, color=ORANGE, label="Selected direction")
        ax.set(xlabel="Direction (degrees)", ylabel=capitalize_first(label), xticks=[0, 90, 180])
    _plot_log_histogram(histogram, projection, ORANGE)
    histogram.plot(STANDARD_AXIS, _compute_log_density(2) / np.log(10), "--", color=BLACK, lw=1, label="Gaussian")
    histogram.set_xlabel("Projection $y$")
    add_legend(figure)
    return figure


def plot_generalized_gaussian(shape: float, values: np.ndarray, fitted: gennorm.Parameters) -> Figure:
    """Plot a generalized Gaussian of variance 1 and its score function, beside the Gaussian and a fit to data.

    Parameters
    ----------
    shape : float
        The exponent ``q``.
    values : ndarray of shape (n_values,)
        Data of variance 1.
    fitted : gennorm.Parameters
        The scalar parameters fitted to `values`.
    """
    figure, (density, score, histogram) = create_figure(1, 3, (7, 2.3))
    _plot_log_histogram(histogram, values, "0.8", label="Speech")
    for q, label, color, style in [(2, "Gaussian", BLACK, "--"), (shape, f"q = {shape:g}", BLUE, "-")]:
        density.plot(STANDARD_AXIS, np.exp(_compute_log_density(q)), style, color=color)
        score.plot(
            STANDARD_AXIS, gennorm.score(STANDARD_AXIS, 0, gennorm.compute_scale_per_std(q), q), style, color=color
        )
        histogram.plot(STANDARD_AXIS, _compute_log_density(q) / np.log(10), style, color=color, lw=1, label=label)
    log_density = gennorm.logpdf(STANDARD_AXIS, *fitted)
    histogram.plot(STANDARD_AXIS, log_density / np.log(10), "-.", color=GREEN, label=f"ML fit, q = {fitted.shape:.2f}")
    density.set(xlabel="$x$", ylabel="Density $p(x)$", xlim=(-3, 3), ylim=(0, 1.2))
    score.set(xlabel="$x$", ylabel=r"Score function $\varphi(x)$", xlim=(-3, 3), ylim=(-5, 5))
    histogram.set_xlabel("Coefficient / σ")
    add_legend(figure)
    return figure


def _compute_log_density(shape: float) -> np.ndarray:
    return gennorm.logpdf(STANDARD_AXIS, 0, gennorm.compute_scale_per_std(shape), shape)


def _plot_log_histogram(ax: Axes, values: np.ndarray, color: str, label: str | None = None) -> None:
    # One patch on a linear axis: bars and logarithmic ticks draw too slowly for a slider.
    counts, edges = np.histogram(values, 61, (STANDARD_AXIS[0], STANDARD_AXIS[-1]))
    density = np.maximum(counts / (len(values) * np.diff(edges)), 1e-4)
    ax.stairs(np.log10(density), edges, baseline=-4, fill=True, color=color, label=label)
    ax.set(ylabel="Density (log₁₀)", ylim=(-4, 1))
