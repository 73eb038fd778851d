import shutil
import string
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from speakerlab.metrics import OpenSet
from speakerlab.plots.tables import format_csv, format_html, format_latex, format_table

ROOT = Path(__file__).parents[2]
NAMES = [r"\input{absent}", "[1cm] 50% & $x_1^2$", "(a) Zoë Čapek -- <b>", "*王 µ ± α", string.punctuation, "a\nb\x00"]


def test_columns_have_readable_headers_and_one_precision():
    table = pd.DataFrame({
        "system": ["ica-gpd", "mine"], "speaker": ["ica", "b"], "trials": [48, 48], "error": [0.0625, np.nan],
        "spread_ms": [1.23456, -0.5], "p_value": [1e-9, 0.25], "cllr": np.nan,
    })  # fmt: skip
    assert format_table(table).to_dict("list") == {
        "System": ["ICA + GPD", "mine"], "Speaker": ["ica", "b"], "Trials": ["48", "48"], "Error (%)": ["6.2", ""],
        "Spread (ms)": ["1.235", "−0.500"], "p": ["< 0.001", "0.250"],
    }  # fmt: skip


def test_open_set_counts_have_display_headers_and_keep_their_csv_columns():
    table = pd.DataFrame([(2, 336, 4, 48, 7)], columns=["enrolled", *OpenSet._fields])
    assert list(format_table(table)) == [
        "Gallery size",
        "Impostors",
        "Impostors accepted",
        "Enrolled",
        "Enrolled missed",
    ]
    assert format_csv(table).startswith("enrolled,strangers,strangers_accepted,members,members_missed\n")


def test_small_values_are_not_shown_as_zero():
    assert format_table(pd.DataFrame({"step": [0.001, 1.0, 30.0]}))["Step"].tolist() == ["0.001", "1.000", "30.000"]


def test_html_escapes_text():
    assert "<b>" not in format_html(pd.DataFrame({"<b>": NAMES}))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_tables_compile():
    paths = [*ROOT.glob("figures/tables/*.csv"), *ROOT.glob("data/results/*.csv")]
    tables = [pd.DataFrame({"(50%) name": NAMES, "score": np.inf}), pd.DataFrame({"empty": []}), pd.DataFrame()]
    assert paths
    body = "\n".join(format_latex(table) for table in [*tables, *(pd.read_csv(path).head(40) for path in paths)])
    Path("tables.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{body}\\end{{document}}", "ascii"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "tables.tex"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-2000:]
    assert "Missing character" not in Path("tables.log").read_text(errors="replace")
