from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.figure import Figure

from speakerlab import InputError, Lab, Sound
from speakerlab.notebook import controls
from speakerlab.notebook.controls import Control, show_controls


def plot_tone(frequency_hz, color):
    if frequency_hz == 0:
        raise ValueError("frequency_hz must be positive")
    samples = np.sin(2 * np.pi * frequency_hz * np.arange(160) / 16_000)
    figure = Figure((1, 1))
    figure.add_subplot(xticks=[], yticks=[]).plot(samples, color=color, label=f"{frequency_hz} {color}")
    return figure, Sound(samples)


def show_tone_controls(monkeypatch, allow_stdin):
    """Return the mocks of the lab and of `display`, after a cell from a client with `allow_stdin`."""
    kernel = SimpleNamespace(get_parent=lambda _: {"content": {"allow_stdin": allow_stdin}})
    lab, display = Mock(Lab), Mock()
    monkeypatch.setattr(controls, "get_ipython", lambda: SimpleNamespace(kernel=kernel))
    monkeypatch.setattr(controls, "display", display)
    frequency, color = Control("Frequency", [0, 200, 400], 400), Control("Color", ["red", "blue"], "blue")
    show_controls(lab, "tone", plot_tone, "A tone.", frequency_hz=frequency, color=color)
    return lab, display


def test_headless_client_gets_the_default_figure_and_no_widget(monkeypatch):
    lab, display = show_tone_controls(monkeypatch, allow_stdin=False)
    name, figure, caption = lab.show_figure.call_args.args
    assert (name, figure.axes[0].lines[0].get_label(), caption) == ("tone", "400 blue", "A tone.")
    assert lab.show_figure.call_args.kwargs == {"show": True}
    lab.play.assert_called_once()
    display.assert_not_called()


def test_live_controls_update_the_image_and_audio(monkeypatch):
    lab, display = show_tone_controls(monkeypatch, allow_stdin=True)
    assert lab.show_figure.call_args.kwargs == {"show": False}
    slider, menu, image, audio, _ = display.call_args.args[0].children
    default_image, default_audio = bytes(image.value), bytes(audio.value)
    menu.value = "red"
    assert bytes(image.value) != default_image
    assert bytes(audio.value) == default_audio
    slider.value = 200
    assert bytes(audio.value) != default_audio
    slider.value, menu.value = 400, "blue"
    assert bytes(image.value) == default_image


def test_live_controls_show_a_plot_error_until_the_next_success(monkeypatch):
    _, display = show_tone_controls(monkeypatch, allow_stdin=True)
    slider, *_, error_label = display.call_args.args[0].children
    slider.value = 0
    assert error_label.value == "ValueError: frequency_hz must be positive"
    slider.value = 200
    assert error_label.value == ""


def test_labels_share_a_width_that_fits_the_longest(monkeypatch):
    _, display = show_tone_controls(monkeypatch, allow_stdin=True)
    slider, menu, *_ = display.call_args.args[0].children
    assert slider.style.description_width == menu.style.description_width
    assert int(menu.style.description_width.removesuffix("ch")) > len("Frequency")


def test_default_must_be_one_of_the_values():
    with pytest.raises(InputError, match="default 5 of control 'Step'"):
        Control("Step", range(3), 5)
