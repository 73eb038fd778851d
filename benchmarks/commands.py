"""`enroll` and `identify` as whole processes, against the programs in peers.py and an earlier commit."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from baseline import BASELINE_COMMIT, REPOSITORY, check_noninferiority, export_baseline
from timing import Row, measure_commands, run_command

from speakerlab import metrics
from speakerlab.corpora.corpus import Corpus, Recording
from speakerlab.evaluation import summarise

SPEAKERLAB = [sys.executable, "-m", "speakerlab"]
PEERS_SCRIPT = Path(__file__).with_name("peers.py")
PEER_NAMES = {"gmm": "scikit-learn GMM", "gmm-ubm": "scikit-learn GMM-UBM", "resemblyzer": "Resemblyzer"}
TARGET_RATIOS = {("gmm-ubm", 1): 5, ("gmm-ubm", 2): 5, ("resemblyzer", 1): 5, ("resemblyzer", 2): 10}
TEST_DURATION_S = 3


def write_manifest(path: Path, recordings: Iterable[Recording]) -> Path:
    pd.DataFrame([{"path": r.path.resolve(), "speaker": r.speaker} for r in recordings]).to_csv(path, index=False)
    return path


def write_test_audio(directory: Path, tests: list[Recording]) -> Path:
    directory.mkdir(exist_ok=True)
    for index, recording in enumerate(tests):
        soundfile.write(directory / f"{index:05}.flac", recording.load(TEST_DURATION_S).samples, 16_000)
    return directory


def evaluate_scores(scores_path: Path, tests: list[Recording], is_calibrated: bool) -> pd.Series:
    """Return the summary of the `cross` tests or, if there are none, of all tests."""
    table = pd.read_csv(scores_path, index_col="file").fillna(-np.inf)
    labels, scores = np.array([list(table).index(r.speaker) for r in tests]), table.to_numpy()
    trials = pd.DataFrame({"speaker": [r.speaker for r in tests], "label": labels, "scores": list(scores)})
    trials = trials.assign(wrong=metrics.is_wrong(scores, labels), calibrated=is_calibrated)
    is_cross = [r.role == "cross" for r in tests]
    return summarise(trials[is_cross] if any(is_cross) else trials, ["calibrated"]).iloc[0]


def measure_identification(
    corpus: Corpus, directory: Path, interpreters: dict[str, str], thread_counts: list[int]
) -> Iterator[Row]:
    """Enroll, then identify the start of each test. `interpreters` maps each peer to the Python that runs it."""
    tests, model = list(corpus.tests), directory / "speakers.model"
    test_directory = write_test_audio(directory / "tests", tests)
    manifest, ubm = write_manifest(directory / "enroll.csv", corpus.enrolment), directory / "ubm"
    if "gmm-ubm" in interpreters:  # not timed
        background = write_manifest(directory / "background.csv", corpus.background or corpus.enrolment)
        run_command([sys.executable, PEERS_SCRIPT, "gmm-ubm", "train", ubm, background])

    def run_program(name: str, threads: int) -> tuple[float, float, pd.Series]:
        scores_path = directory / f"{name}-{threads}.csv"
        if name == "speakerlab":
            enroll = [*SPEAKERLAB, "enroll", model, manifest, "--jobs", threads]
            identify = [*SPEAKERLAB, "identify", model, test_directory, "--scores", scores_path, "--jobs", threads]
        else:
            enroll = [interpreters[name], PEERS_SCRIPT, name, "enroll", model, manifest, ubm]
            identify = [interpreters[name], PEERS_SCRIPT, name, "identify", model, test_directory, scores_path]
        model.unlink(missing_ok=True)
        time_s, peak_mb = measure_commands(enroll, identify, threads=threads, XDG_STATE_HOME=directory)
        return time_s, peak_mb, evaluate_scores(scores_path, tests, is_calibrated=name == "speakerlab")

    size = f"{len(corpus.enrolment.speakers)} speakers, {len(tests)} tests"
    for threads in thread_counts:
        time_s, peak_mb, summary = run_program("speakerlab", threads)
        for name in interpreters:
            peer_time_s, peer_peak_mb, peer = run_program(name, threads)
            quality = (
                f"{summary.errors:.0f} errors against {peer.errors:.0f} in {summary.trials:.0f} trials; "
                f"EER {summary.eer:.1%} against {peer.eer:.1%}; {peak_mb:.0f} MB against {peer_peak_mb:.0f}"
            )
            yield Row(
                "`enroll` + `identify`", PEER_NAMES[name], size, threads, time_s, peer_time_s,
                TARGET_RATIOS.get((name, threads)), quality, bool(summary.errors <= peer.errors),
            )  # fmt: skip


def measure_against_baseline(corpus: Corpus, directory: Path, repeat_count: int) -> Iterator[Row]:
    """Time each command at its default settings, here and at the baseline commit in turn, and report the medians."""
    tests, manifest = list(corpus.tests), write_manifest(directory / "enroll.csv", corpus.enrolment)
    test_directory, thread_count = write_test_audio(directory / "tests", tests), os.cpu_count() or 1
    model, scores_path = directory / "speakers.model", directory / "scores.csv"
    jobs = {
        ("`enroll`", f"{len(corpus.enrolment.speakers)} speakers"): ["enroll", model, manifest],
        ("`identify`", f"{len(tests)} tests"): ["identify", model, test_directory, "--scores", scores_path],
        ("`identify`", "1 test"): ["identify", model, test_directory / "00000.flac"],
    }
    roots, times_s, error_counts = (REPOSITORY, export_baseline(directory)), [], {}
    for root in roots * repeat_count:
        model.unlink(missing_ok=True)
        options = {"threads": thread_count, "cwd": root, "PYTHONPATH": root, "XDG_STATE_HOME": directory}
        times_s.append([measure_commands([*SPEAKERLAB, *arguments], **options)[0] for arguments in jobs.values()])
        error_counts[root] = evaluate_scores(scores_path, tests, is_calibrated=False).errors
        scores_path.unlink()
    error_count, peer_error_count = error_counts.values()
    quality = f"{error_count:.0f} errors against {peer_error_count:.0f}"
    is_noninferior = check_noninferiority(error_count, peer_error_count)
    for (job, size), *pair_s in zip(jobs, np.median(times_s[::2], axis=0), np.median(times_s[1::2], axis=0)):
        yield Row(job, f"commit {BASELINE_COMMIT}", size, thread_count, *pair_s, 1, quality, is_noninferior)
