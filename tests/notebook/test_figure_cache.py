import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot as plt

from speakerlab._utils.cache import Cache
from speakerlab.notebook import figure_cache
from speakerlab.plots import create_figure, render_figure


@pytest.fixture
def render(tmp_path):
    cache = Cache(tmp_path / "results")
    return lambda figure: figure_cache.render_cached_figure(cache, figure, "png")["png"]


def create_plot():
    figure, axes = create_figure(1, 2, (7, 1.2), sharey=True)
    axes[0].plot(np.arange(2000.0), label="line")
    axes[1].imshow(np.eye(3), aspect="auto")
    figure.align_labels()
    return figure


def set_middle_value(figure):
    line = figure.axes[0].lines[0]
    line.set_ydata(np.where(np.arange(2000) == 1000, 0, line.get_ydata()))


def test_equal_figure_is_not_rendered_again_and_is_closed(render, monkeypatch):
    expected = render(create_plot())
    assert expected == render_figure(create_plot())
    monkeypatch.setattr(figure_cache, "render_figure", None)
    figure = create_plot()
    assert render(figure) == expected
    assert not plt.fignum_exists(figure.number)


@pytest.mark.parametrize(
    "edit",
    [
        set_middle_value,
        lambda figure: figure.axes[0].set_title("title"),
        lambda figure: figure.axes[1].set_ylim(0, 900),
        lambda figure: figure.axes[1].images[0].set_cmap("cool"),
        lambda figure: figure.set_figheight(1.3),
        lambda _: mpl.rcParams.update({"savefig.dpi": 60}),
    ],
)
def test_edit_changes_the_image(render, edit):
    with mpl.rc_context():
        original = render(create_plot())
        edit(figure := create_plot())
        assert render(figure) != original


def format_tick(*_):
    return format_tick.label


def test_formatter_from_user_code_is_called_each_time(render):
    images = set()
    for format_tick.label in "ab":
        figure = create_plot()
        figure.axes[0].xaxis.set_major_formatter(format_tick)
        images.add(render(figure))
    assert len(images) == 2


def test_callback_from_user_code_is_called_each_time(render):
    events = []
    for _ in range(2):
        figure = create_plot()
        figure.canvas.mpl_connect("draw_event", lambda event: events.append(event))
        render(figure)
    assert len({id(event.canvas.figure) for event in events}) == 2


def test_nothing_is_cached_after_an_edit_of_the_plotting_code(render, monkeypatch, tmp_path):
    monkeypatch.setattr(figure_cache, "_PLOTS_DIGEST_AT_IMPORT", "digest before the edit")
    render(create_plot())
    assert not list(tmp_path.glob("results/*/*"))
