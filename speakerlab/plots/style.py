"""Figure sizes, fonts and colors, and rendering to PNG and PDF."""

import io
import math
from enum import StrEnum
from functools import cache
from typing import Any

lazy import matplotlib as mpl
lazy import matplotlib.pyplot as plt
lazy import numpy as np
lazy from matplotlib import font_manager
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import PolyCollection
lazy from matplotlib.figure import Figure
lazy from matplotlib.text import Text

from speakerlab._utils.errors import InputError


class Style(StrEnum):
    """Where a figure is printed: in one of two columns, across a page, or on a slide."""

    COLUMN = "column"
    PAGE = "page"
    SLIDE = "slide"


COLUMN_WIDTH_IN, PAGE_WIDTH_IN = 3.4, 7.0
MIN_FONT_SIZE_PT = 8.0
FONT_SIZES_PT = {Style.COLUMN: 8.0, Style.PAGE: 9.0, Style.SLIDE: 11.0}
#: In the column style, each panel of a stacked row gets at most this height.
STACKED_PANEL_HEIGHT_IN = 2.1
MAX_LEGEND_COLUMNS = 6
PNG_DPI = 150

# Okabe and Ito's palette, which color-blind readers can distinguish.
BLUE, ORANGE, GREEN, RED, SKY, PINK, GREY, BLACK = PALETTE = [
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#808080", "#000000",
]  # fmt: skip
_DASHES = ["-", "--", ":", "-.", (0, (4, 1, 1, 1, 1, 1))]
_MARKERS = "osD^vPX"

# No two systems share a marker, and systems that are compared differ in dashes, so color is never needed.
_LINE_STYLES = {
    "mfcc-gmm": (GREY, ":", "o"),
    "white-gmm": (GREY, _DASHES[4], "x"),
    "ica-gmm": (SKY, "--", "s"),
    "mfcc-gpd": (ORANGE, "-.", "^"),
    "ica-gpd": (BLUE, "-", "D"),
    "waveform-fourier": (ORANGE, ":", "v"),
    "waveform-pca": (SKY, "-.", "<"),
    "waveform-ica": (PINK, "--", ">"),
    "mfcc-ica-ggmm": (GREEN, "-", "P"),
    "imfcc-ica-ggmm": (RED, ":", "X"),
    "fused-ica-ggmm": (GREEN, "-.", "p"),
    "fused-ica-ggmm-gpd": (RED, _DASHES[4], "h"),
    "gmm-ubm": (ORANGE, (0, (7, 2)), "d"),
    "ivector-plda": (SKY, (0, (2, 2)), "+"),
    "recognizer": (BLACK, "-", "*"),
    "random": (GREY, "-", "o"),
}
_LINE_STYLES |= {basis: _LINE_STYLES[f"waveform-{basis}"] for basis in ("fourier", "pca", "ica")}
_FALLBACK_FONTS = {"Noto Sans CJK JP", "Noto Sans Devanagari", "Arial Unicode MS", "Microsoft YaHei", "Nirmala UI"}


def apply_style(style: str = Style.PAGE) -> None:
    """Set Matplotlib's defaults for one `Style`. `create_figure` takes the figure width from them."""
    if style not in Style:
        raise InputError(f"style must be one of {', '.join(Style)}, not {style!r}")
    font_size = FONT_SIZES_PT[Style(style)]
    small_font_size = max(font_size - 1, MIN_FONT_SIZE_PT)
    mpl.rcParams.update({
        "figure.figsize": (COLUMN_WIDTH_IN, 2.4) if style == Style.COLUMN else (PAGE_WIDTH_IN, 3.2),
        "font.family": ["DejaVu Sans", *sorted(_FALLBACK_FONTS & set(font_manager.get_font_names()))],
        "font.size": font_size, "axes.titlesize": font_size, "figure.titlesize": font_size + 0.5,
        "figure.labelsize": font_size, "xtick.labelsize": small_font_size, "ytick.labelsize": small_font_size,
        "legend.fontsize": small_font_size, "legend.frameon": False, "legend.handlelength": 2.6,
        "legend.columnspacing": 1.3, "legend.handletextpad": 0.5,
        "axes.titley": 1.0,  # automatic placement measures every tick label again, which slows the controls
        "axes.spines.top": False, "axes.spines.right": False, "axes.prop_cycle": plt.cycler(color=PALETTE),
        "lines.linewidth": font_size / 6.5, "lines.markersize": font_size / 2, "image.cmap": "magma",
        "savefig.dpi": PNG_DPI, "pdf.fonttype": 42,
    })  # fmt: skip


def get_line_style(name: str, index: int = 0) -> dict[str, Any]:
    """Return ``color``, ``linestyle`` and ``marker`` for a system or basis, or for any other series by `index`."""
    default = [choices[index % len(choices)] for choices in (PALETTE, _DASHES, _MARKERS)]
    return dict(zip(("color", "linestyle", "marker"), _LINE_STYLES.get(name, default)))


def escape_mathtext(text: object) -> str:
    """Return text that Matplotlib draws literally. A character that no font has becomes its escape sequence."""
    families = tuple(mpl.rcParams["font.family"])
    return "".join(c if c == "\n" or _has_glyph(c, families) else ascii(c)[1:-1] for c in str(text)).replace("$", r"\$")


@cache
def _has_glyph(character: str, families: tuple[str, ...]) -> bool:
    paths = [font_manager.findfont(font_manager.FontProperties(family=[family])) for family in families]
    return any(font_manager.get_font(path).get_char_index(ord(character)) for path in paths)


def create_figure(
    rows: int = 1,
    columns: int = 1,
    size: tuple[float, float] = (PAGE_WIDTH_IN, 3.2),
    title: str = "",
    wide: bool = False,
    **options: Any,
) -> tuple[Figure, Any]:
    """Create a figure at its printed size, and its axes as `matplotlib.pyplot.subplots` returns them.

    The style sets the width: 7 inches, or 3.4 in the column style, where a row of panels is stacked vertically, or
    in two rows if it has four panels. In the slide style, the height grows in proportion to the font size.

    Parameters
    ----------
    rows, columns : int
    size : (float, float)
        Width and height in inches in the page style. Only the height is used.
    title : str
        Plain text, which is wrapped to the width.
    wide : bool
        Stay 7 inches wide in the column style, to span both columns. A grid of panels always does.
    **options
        Passed to `matplotlib.pyplot.subplots`.
    """
    height = size[1] * max(mpl.rcParams["font.size"] / FONT_SIZES_PT[Style.PAGE], 1)
    if wide or min(rows, columns) > 1 or mpl.rcParams["figure.figsize"][0] != COLUMN_WIDTH_IN:
        figure, axes = plt.subplots(rows, columns, figsize=(PAGE_WIDTH_IN, height), layout="constrained", **options)
    elif columns == 1:
        figure, axes = plt.subplots(rows, figsize=(COLUMN_WIDTH_IN, height), layout="constrained", **options)
    else:
        options.pop("width_ratios", None)
        shape = (2, 2) if columns == 4 else (columns, 1)
        height += (shape[0] - 1) * min(height, STACKED_PANEL_HEIGHT_IN)
        figure, axes = plt.subplots(*shape, figsize=(COLUMN_WIDTH_IN, height), layout="constrained", **options)
        axes = np.reshape(axes, -1 if options.get("squeeze", True) else (1, -1))
    if title:
        figure.suptitle(escape_mathtext(title), wrap=True)
    return figure, axes


def set_shared_ylabel(figure: Figure, label: str) -> None:
    """Label the y axis of the first panel in each row, so that every stacked panel of the column style has it."""
    for ax in figure.axes:
        if (subplot_spec := ax.get_subplotspec()) and subplot_spec.is_first_col():
            ax.set_ylabel(label)


def shade_alternate_rows(ax: Axes, row_count: int) -> None:
    """Shade every second row of a panel whose rows are at y = 0, 1, ..., and put row 0 at the top."""
    polygons = [[(0, y - 0.5), (1, y - 0.5), (1, y + 0.5), (0, y + 0.5)] for y in range(0, row_count, 2)]
    ax.add_collection(PolyCollection(polygons, color="0.95", lw=0, transform=ax.get_yaxis_transform(), zorder=0), False)
    ax.set_ylim(row_count - 0.5, -0.5)
    ax.tick_params(axis="y", length=0, pad=6)  # clears a marker at x = 0


def add_legend(figure: Figure, title: str | None = None) -> None:
    """Add one legend for all panels below them, without duplicates, in as many columns as fit."""
    entries = {label: handle for ax in figure.axes for handle, label in zip(*ax.get_legend_handles_labels())}
    column_counts = {math.ceil(len(entries) / row_count) for row_count in range(1, len(entries) + 1)}
    for column_count in sorted((count for count in column_counts if count <= MAX_LEGEND_COLUMNS), reverse=True):
        legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=column_count, title=title)
        if column_count == 1 or legend.get_window_extent().width <= figure.bbox.width:
            figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)
            return
        legend.remove()


def render_figure(figure: Figure, file_format: str = "png") -> bytes:
    """Return a figure as "png", "pdf" or "svg", without timestamps and with no text below `MIN_FONT_SIZE_PT`.

    The first call fixes the layout, so that every format has the same one, and closes the figure in pyplot.
    """
    for text in _find_texts(figure):
        if float(text.get_fontsize()) < MIN_FONT_SIZE_PT:
            text.set_fontsize(MIN_FONT_SIZE_PT)
    if layout_engine := figure.get_layout_engine():
        layout_engine.execute(figure)
        figure.set_layout_engine(None)  # with any engine, even "none", `savefig` would draw twice
    keys = {"png": ["Software"], "pdf": ["CreationDate", "Creator", "Producer"], "svg": ["Date", "Creator"]}
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "speakerlab"}):
        figure.savefig(buffer, format=file_format, metadata=dict.fromkeys(keys[file_format]))
    plt.close(figure)
    return buffer.getvalue()


def _find_texts(artist: Any) -> list[Text]:
    """Like ``artist.findobj(Text)``, but skip hidden artists and axes, whose ticks are slow to create."""
    if isinstance(artist, Text):
        return [artist]
    children = artist.get_children() if artist.get_visible() else []
    if not getattr(artist, "axison", True):
        children = [child for child in children if child not in (artist.xaxis, artist.yaxis)]
    return [text for child in children for text in _find_texts(child)]
