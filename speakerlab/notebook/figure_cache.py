"""Rendering figures through the disk cache, under a key made of everything that determines their pixels."""

import hashlib
import io
import locale
import os
import pickle
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import fontTools
import matplotlib as mpl
import numpy as np
import PIL
from matplotlib import font_manager
from matplotlib.cbook import CallbackRegistry, Grouper
from matplotlib.colors import get_named_colors_mapping
from matplotlib.figure import Figure
from matplotlib.pyplot import close as close_figure
from matplotlib.text import Text
from matplotlib.transforms import TransformNode

from speakerlab._utils.cache import VERSIONED_MODULES, Cache, check_code_is_versioned, compute_code_digest
from speakerlab._utils.files import PACKAGE_DIRECTORY
from speakerlab.plots.style import render_figure

FIGURE_MODULES = VERSIONED_MODULES | {"matplotlib", "cycler", "mpl_toolkits", "datetime"}
PLOTS_DIRECTORY = PACKAGE_DIRECTORY / "plots"
_PLOTS_DIGEST_AT_IMPORT = compute_code_digest(PLOTS_DIRECTORY)


class _FigurePickler(pickle.Pickler):
    """Pickles equal figures to equal bytes in any process, and fails on one that depends on outside code or files.

    The bytes are only hashed; they cannot be unpickled.
    """

    def persistent_id(self, value: Any) -> str | None:
        # Pickle's memo would make the bytes depend on whether equal values are one object.
        value_type = type(value)
        if value_type is str:
            return sys.intern(value)
        if value_type is np.ndarray and not value.dtype.hasobject:
            return f"{value.dtype.descr} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        return repr(value.descr) if isinstance(value, np.dtype) else None

    def reducer_override(self, value: Any) -> Any:
        check_code_is_versioned(value, FIGURE_MODULES)
        if isinstance(value, TransformNode):  # `_parents` is keyed by memory address, and serves only invalidation
            return type(value), (), vars(value) | {"_parents": None}
        if isinstance(value, Grouper):  # its sets are ordered by memory address
            return Grouper, (), list(value)
        if isinstance(value, CallbackRegistry):  # it omits most callbacks, though one may edit the figure on drawing
            for references in value.callbacks.values():
                for reference in references.values():
                    check_code_is_versioned(reference(), FIGURE_MODULES)
        if isinstance(value, Text) and value.get_usetex():
            raise pickle.PicklingError("the key does not cover the TeX installation")
        if isinstance(value, font_manager.FontProperties) and value.get_file():
            raise pickle.PicklingError(f"the key does not cover the font file {value.get_file()!r}")
        return NotImplemented


@dataclass(frozen=True)
class _KeyedFigure:
    figure: Figure

    @cached_property
    def digest(self) -> str:
        """Computed once, since rendering changes the figure's state."""
        if compute_code_digest(PLOTS_DIRECTORY) != _PLOTS_DIGEST_AT_IMPORT or mpl.rcParams["text.usetex"]:
            raise pickle.PicklingError("the key does not cover the code that renders the figure")
        fonts = [(font, os.stat(font.fname).st_ctime_ns) for font in font_manager.fontManager.ttflist]
        versions = _PLOTS_DIGEST_AT_IMPORT, mpl.__version__, PIL.__version__, fontTools.version
        settings = [(name, mpl.rcParams[name]) for name in mpl.rcParams if not name.startswith("backend")]
        colors = sorted(get_named_colors_mapping().items())
        buffer = io.BytesIO()
        _FigurePickler(buffer).dump((repr((versions, fonts, colors, locale.localeconv())), settings, self.figure))
        return hashlib.sha256(buffer.getvalue()).hexdigest()

    def get_cache_key(self) -> str:
        return self.digest


def _render_formats(keyed_figure: _KeyedFigure, file_formats: tuple[str, ...]) -> dict[str, bytes]:
    return {file_format: render_figure(keyed_figure.figure, file_format) for file_format in file_formats}


def render_cached_figure(cache: Cache, figure: Figure, *file_formats: str) -> dict[str, bytes]:
    """Return `render_figure` for each of `file_formats`, from `cache` if an equal figure was rendered before.

    The key holds the figure's whole state, Matplotlib's settings and fonts, and the package's code. A figure that
    refers to other code, such as a formatter defined in a notebook, is always rendered.
    """
    try:
        return cache(_render_formats, _KeyedFigure(figure), file_formats)
    finally:
        close_figure(figure)
