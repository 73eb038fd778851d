"""Sliders and menus that redraw a figure in a live notebook. A headless run shows the default figure."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

lazy import ipywidgets
lazy from IPython.core.getipython import get_ipython
lazy from IPython.display import Audio, Markdown, display
lazy from matplotlib.figure import Figure

from speakerlab._utils.errors import InputError
from speakerlab.audio.sound import SAMPLE_RATE_HZ, Sound
from speakerlab.notebook.lab import SCREEN_DPI, Lab
from speakerlab.plots.style import render_figure

type PlotFunction = Callable[..., Figure | tuple[Figure, Sound]]

#: Added to a label's character count, since some letters are wider than the CSS unit ``ch``.
LABEL_PADDING_CH = 3


@dataclass(frozen=True)
class Control:
    """One argument of a plot function: a menu if its values are strings, and otherwise a slider.

    Attributes
    ----------
    label : str
        Plain text shown beside the control.
    values : sequence
        The selectable values, in order.
    default : object
        The initial value, which must be one of `values`.
    """

    label: str
    values: Sequence[Any]
    default: Any

    def __post_init__(self) -> None:
        if self.default not in self.values:
            raise InputError(f"default {self.default!r} of control {self.label!r} is not one of its values")


def show_controls(lab: Lab, name: str, plot: PlotFunction, caption: str, /, **controls: Control) -> None:
    """Show a figure with a widget for each of its arguments, and save it at their defaults.

    Under papermill, nbclient or nbval no widget is created, and this equals `Lab.show_figure` at the defaults.

    Parameters
    ----------
    lab : Lab
    name, caption : str
        See `Lab.show_figure`.
    plot : callable
        Takes one keyword argument for each control. Returns a figure, or a figure and a `Sound` to play. It runs
        on every change, so it should only draw results that were computed beforehand.
    **controls : Control
    """
    is_live = _detect_live_client()
    figure, sound = _call_plot(plot, {argument: control.default for argument, control in controls.items()})
    lab.show_figure(name, figure, caption, show=not is_live)
    if is_live:
        display(_create_widget(plot, controls), Markdown(caption))
    elif sound is not None:
        lab.play("The selection in the figure", sound)


def _detect_live_client() -> bool:
    """Return whether the client that sent this cell accepts input, which headless clients do not."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and bool(kernel.get_parent("shell").get("content", {}).get("allow_stdin"))


def _call_plot(plot: PlotFunction, arguments: dict[str, Any]) -> tuple[Figure, Sound | None]:
    result = plot(**arguments)
    return result if isinstance(result, tuple) else (result, None)


def _create_selector(control: Control, label_width_ch: int) -> Any:
    widget_class = ipywidgets.Dropdown if isinstance(control.default, str) else ipywidgets.SelectionSlider
    return widget_class(
        options=[(f"{value:g}" if isinstance(value, float) else str(value), value) for value in control.values],
        value=control.default,
        description=control.label,
        style={"description_width": f"{label_width_ch}ch"},
        layout={"width": f"calc({label_width_ch}ch + 26em)", "max_width": "95%"},
    )


def _freeze_live_objects() -> None:
    """Exclude the objects that exist now from garbage collection, until the next call.

    Every few redraws trigger a full collection, which otherwise traverses all imported libraries and doubles the
    response time.
    """
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def _create_widget(plot: PlotFunction, controls: dict[str, Control]) -> Any:
    label_width_ch = LABEL_PADDING_CH + max((len(control.label) for control in controls.values()), default=0)
    selectors = {argument: _create_selector(control, label_width_ch) for argument, control in controls.items()}
    image, error_label = ipywidgets.Image(), ipywidgets.Label()
    audio = ipywidgets.Audio(format="wav", autoplay=False, loop=False, layout={"display": "none"})

    def update_outputs(_: object = None) -> None:
        try:
            figure, sound = _call_plot(plot, {argument: selector.value for argument, selector in selectors.items()})
        except Exception as error:  # JupyterLab would only log it, and keep showing the previous figure
            error_label.value = f"{type(error).__name__}: {error}"
            return
        image.width = round(SCREEN_DPI * figure.get_figwidth())
        image.value, error_label.value = render_figure(figure), ""
        if sound is not None:
            audio.value, audio.layout.display = Audio(sound.samples, rate=SAMPLE_RATE_HZ).data, None

    for selector in selectors.values():
        selector.observe(update_outputs, "value")
    update_outputs()
    _freeze_live_objects()
    return ipywidgets.VBox([*selectors.values(), image, audio, error_label])
