"""In every style, and with one to three corpora, no text is clipped or overlaps another, and axes keep their labels."""

from itertools import combinations

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from speakerlab import SYSTEMS, plots
from speakerlab.plots.bases import plot_error_by_duration
from speakerlab.plots.error_rates import plot_error_rates, plot_error_sweeps
from speakerlab.plots.factorial import plot_effects
from speakerlab.plots.recognizer import plot_cosine_distributions
from speakerlab.plots.training import plot_adaptation

CORPORA = ["LibriSpeech", "AN4", "VCTK"]
RATES = {"trials": 1000, "speakers": 30, "error": 0.257, "error_low": 0.1, "error_high": 0.5}


@pytest.fixture(autouse=True)
def restore_matplotlib_state():
    with mpl.rc_context():
        yield
    plt.close("all")


@pytest.fixture
def find_text_faults(monkeypatch):
    """Return a function that renders a figure, and lists its clipped texts and its overlapping pairs of texts."""

    def find_faults(figure):
        boxes, draw = {}, Text.draw

        def record_text(text, renderer):
            draw(text, renderer)
            if text.get_visible() and text.get_text():
                boxes[text] = text.get_window_extent(renderer).padded(-1)

        monkeypatch.setattr(Text, "draw", record_text)
        plots.render_figure(figure)
        size = figure.get_size_inches() * mpl.rcParams["savefig.dpi"]
        clipped = [text for text, box in boxes.items() if (box.min < 0).any() or (box.max > size).any()]
        return clipped + [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]

    return find_faults


def test_clipped_and_overlapping_texts_are_detected(find_text_faults):
    plots.apply_style()
    figure = plt.figure(figsize=(1, 1))
    clipped, first, second = figure.text(0.95, 0.8, "abc"), figure.text(0.1, 0.1, "abc"), figure.text(0.15, 0.1, "abc")
    assert find_text_faults(figure) == [clipped, (first, second)]


@pytest.mark.parametrize(("style", "corpus_count"), [("column", 1), ("column", 2), ("column", 3), ("slide", 3)])
def test_error_rates_of_all_systems_fit(find_text_faults, style, corpus_count):
    plots.apply_style(style)
    rows = [{"corpus": corpus, "system": name} | RATES for corpus in CORPORA[:corpus_count] for name in SYSTEMS]
    assert find_text_faults(plot_error_rates(pd.DataFrame(rows), by="corpus")) == []


@pytest.mark.parametrize("style", ["page", "slide"])
def test_longest_system_name_fits_beside_three_corpora(find_text_faults, style):
    plots.apply_style(style)
    rows = [{"corpus": corpus, "system": "published-imfcc-ica-ggmm"} | RATES for corpus in CORPORA]
    assert find_text_faults(plot_error_rates(pd.DataFrame(rows), by="corpus")) == []


@pytest.mark.parametrize("corpus_count", [1, 2, 3])
def test_effects_fit_and_share_their_scale(find_text_faults, corpus_count):
    plots.apply_style("slide")
    effect = {"speakers": 9, "condition": "clean", "level": "generalized", "reference": "diag", "verdict": "holds"}
    differences = 0.1 * np.arange(corpus_count)
    columns = {f"difference{suffix}": differences for suffix in ("", "_low", "_high")}
    figure = plot_effects(pd.DataFrame(effect | columns | {"corpus": CORPORA[:corpus_count]}))
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in figure.axes}) == 1
    assert find_text_faults(figure) == []


def test_long_title_and_legend_fit_a_column(find_text_faults):
    plots.apply_style("column")
    row = {"system": "published-imfcc-ica-ggmm", "condition": "Simulated room and microphone"} | RATES
    assert find_text_faults(plot_error_rates(pd.DataFrame([row]))) == []
    assert find_text_faults(plot_adaptation(np.eye(2), np.eye(2), np.ones((2, 2)))) == []


@pytest.mark.parametrize(("style", "expected"), [("column", [True, True]), ("page", [True, False])])
def test_each_row_of_panels_has_a_y_label(style, expected):
    plots.apply_style(style)
    table = pd.DataFrame({"system": "gmm-ubm", "value": [1, 2], "condition": ["cross", "same"]} | RATES)
    by_duration = plot_error_by_duration(table)
    for figure in (plot_error_sweeps({"a": table, "b": table}), by_duration):
        assert [bool(ax.get_ylabel()) for ax in figure.axes] == expected
    assert [ax.get_title() for ax in by_duration.axes] == ["Other session, 1000 tests", "Same session, 1000 tests"]


def test_four_panels_form_two_rows_in_a_column():
    plots.apply_style("column")
    _, axes = plots.create_figure(1, 4)
    assert [ax.get_subplotspec().get_geometry() for ax in axes] == [(2, 2, index, index) for index in range(4)]


def test_cosine_histograms_show_every_trial():
    trials = pd.DataFrame({"cosine": [-0.9, 0.8, 0.8], "target": [False, True, True]})
    ax = plot_cosine_distributions(trials, 0.5).axes[0]
    assert [patch.get_data().values.max() for patch in ax.patches] == [100, 100]
    assert ax.get_ylim()[1] >= 100
