import csv
import subprocess
import sys
from pathlib import Path

import pytest


def parse_rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_a_closed_set_model_says_so_until_it_gets_impostors(cli, folder, four, sample):
    voices, test = folder("a", "b"), four.recordings[0].path
    assert "closed-set" in cli("enroll", "m", voices, "--system", "white-gmm")[2]
    status, out, error = cli("identify", "m", test, "--csv")
    assert (status, parse_rows(out)[0]["status"], parse_rows(out)[0]["speaker"]) == (0, "closed_set", "a")
    assert "cannot reject" in error
    for arguments in (["verify", "m", "a", test], ["identify", "m", test, "--strangers", "0.1"]):
        status, out, error = cli(*arguments)
        assert (status, out, "closed-set" in error) == (1, "", True)

    assert cli("enroll", "m", "--speaker", "c", four.recordings[-1].path)[0] == 0
    assert cli("remove", "m", "c")[0] == 0
    impostors = [recording for recording in sample.tests if recording.speaker not in four.speakers]
    Path("others.csv").write_text("path,speaker\n" + "".join(f"{r.path},{r.speaker}\n" for r in impostors))
    assert cli("enroll", "m", voices, "--impostors", "others.csv")[0] == 0
    assert [(row["speaker"], row["recordings"]) for row in parse_rows(cli("list", "m", "--csv")[1])] == [
        ("a", "4"),
        ("b", "4"),
    ]
    Path("trials").write_text("a voices/a/%s target\nb voices/a/%s nontarget\n" % ((four.recordings[2].path.name,) * 2))
    assert [row["status"] for row in parse_rows(cli("verify", "m", "--trials", "trials", "--csv")[1])] == [
        "accept",
        "refuse",
    ]


def test_changes_that_need_retraining_leave_the_model_as_it_was(cli, folder, four, model):
    Path("own.py").write_text("from speakerlab import SYSTEMS\ngpd = SYSTEMS['mfcc-gpd'].vary(n_steps=2)")
    assert cli("enroll", "m", folder("a", "b", n_recordings=2), "--system", "own.py:gpd")[0] == 0
    contents, new_file = [Path(path).read_bytes() for path in ("m", model)], four.recordings[-1].path
    for arguments, cause in [
        (["remove", "m", "a"], "needs retraining"),
        (["enroll", "m", "--speaker", "c", new_file], "needs retraining"),
        (["enroll", "m", "voices", "--system", "mfcc-gmm"], "another system"),
        (["enroll", "m", "voices", "--system", "recognizer"], "m: "),
        (["enroll", model, "voices", "--system", "mfcc-gmm"], "not of a system"),
        (["enroll", model, "voices", "--impostors", "sample"], "--impostors is for"),
    ]:
        status, _, error = cli(*arguments)
        assert (status, cause in error) == (1, True), error
    assert [Path(path).read_bytes() for path in ("m", model)] == contents


@pytest.mark.parametrize(
    "command", ["identify {model} {audio} --scores", "evaluate sample --scores", "score s --latex"]
)
def test_outputs_never_replace_a_users_file(cli, model, four, command):
    Path("notes.csv").write_text("file,comment\n")
    status, _, error = cli(
        *(p.format(model=model, audio=four.recordings[0].path) for p in command.split()), "notes.csv"
    )
    assert (status, "did not write it" in error, Path("notes.csv").read_text()) == (1, True, "file,comment\n")


def test_identify_opens_an_ordinary_model_once_without_the_large_libraries(model, four):
    code = f"""
import sys
from speakerlab.cli.main import main
opened = []
sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
assert main(["identify", {str(model)!r}, {str(four.recordings[0].path)!r}, "--jobs", "1"]) == 0
print(opened.count({str(model)!r}), sorted({{"numba", "pandas", "scipy", "sklearn", "matplotlib"}} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "1 []"
