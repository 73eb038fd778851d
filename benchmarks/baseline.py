"""GPD training and the report against an earlier commit of this repository, and a notebook against its cold run."""

import pickle
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import Row, measure_commands, run_command

from speakerlab import Cepstra, FastICA
from speakerlab.corpora.corpus import Corpus
from speakerlab.recipes import MFCC
from speakerlab.systems.base import extract_corpus_frames

BASELINE_COMMIT = "bb31a42"
REPOSITORY = Path(__file__).resolve().parents[1]
#: The front end and the parameters of each. "spherical" and "GGMM" are the baseline commit's own recipes.
GPD_CONFIGURATIONS = {
    "spherical": (Cepstra(), {"n_components": 16, "density": "spherical", "basis": FastICA(), "decision": "vote"}),
    "diagonal": (MFCC, {"n_components": 16, "density": "diag", "basis": None, "jitter": 0.5}),
    "GGMM": (MFCC, {"n_components": 8, "density": "generalized", "basis": FastICA(), "jitter": 0.5}),
}


def export_baseline(directory: Path) -> Path:
    """Extract `BASELINE_COMMIT` below `directory`, once, and return its root."""
    root, archive = directory / BASELINE_COMMIT, directory / "baseline.tar"
    if not root.exists():
        run_command(["git", "archive", "--output", archive, BASELINE_COMMIT], cwd=REPOSITORY)
        shutil.unpack_archive(archive, root)
    return root


def check_noninferiority(error_count: float, peer_error_count: float) -> bool:
    """Return whether `error_count` exceeds `peer_error_count` by at most the standard error of their difference."""
    return bool(error_count <= peer_error_count + np.sqrt(error_count + peer_error_count))


def measure_gpd(corpus: Corpus, directory: Path) -> Iterator[Row]:
    """Time `GPDClassifier.fit` at its default settings, which include maximum likelihood and the search."""
    speakers, input_path = corpus.enrolment.speakers, directory / "gpd.pickle"
    sounds = [recording.load(3) for recording in corpus.tests]
    labels = np.array([speakers.index(recording.speaker) for recording in corpus.tests])
    command = [sys.executable, Path(__file__).resolve().with_name("fit_gpd.py"), input_path]
    for name, (front_end, parameters) in GPD_CONFIGURATIONS.items():
        frames, tests = extract_corpus_frames(corpus.enrolment, front_end), [front_end(sound) for sound in sounds]
        # FastICA's module differs between the commits, so it cannot be pickled.
        input_path.write_bytes(pickle.dumps((parameters | {"basis": bool(parameters["basis"])}, frames, tests, labels)))
        (time_s, error_count), (peer_time_s, peer_error_count) = (
            map(float, run_command(command, 1, PYTHONPATH=root).split())
            for root in (REPOSITORY, export_baseline(directory))
        )
        # The two descents draw different batches, so the counts may differ by their standard error.
        is_noninferior = check_noninferiority(error_count, peer_error_count)
        quality = f"{error_count:.0f} errors against {peer_error_count:.0f} in {len(labels)} tests"
        size, peer = f"{len(speakers)} speakers", f"commit {BASELINE_COMMIT}"
        yield Row(f"GPD training, {name}", peer, size, 1, time_s, peer_time_s, 3, quality, is_noninferior)


def run_notebooks(root: Path, names: list[str], cache: Path, threads: int) -> tuple[float, dict[str, str]]:
    """Run `speakerlab run` from the checkout `root`; return its time in seconds and the text of each table."""
    output_directory = cache.with_name("report")
    shutil.rmtree(output_directory, ignore_errors=True)
    command = [sys.executable, "-m", "speakerlab", "run", *names, "--out", output_directory, "--jobs", threads]
    caches = {"XDG_CACHE_HOME": cache, "XDG_STATE_HOME": cache, "NUMBA_CACHE_DIR": cache / "numba"}
    time_s, _ = measure_commands(command, threads=threads, cwd=root, PYTHONPATH=root, **caches)
    return time_s, {path.name: path.read_text() for path in (output_directory / "tables").glob("*.csv")}


def measure_notebooks(names: list[str], directory: Path, threads: int) -> Iterator[Row]:
    """Time the notebooks `names` with empty caches and again; for all notebooks, also at the baseline commit."""
    job = f"notebook {', '.join(names)}" if names else "`make report`"
    cache = directory / "-".join(["cache", *names])
    (cold_s, tables), (warm_s, warm_tables) = (run_notebooks(REPOSITORY, names, cache, threads) for _ in range(2))
    equal_count = sum(warm_tables.get(name) == text for name, text in tables.items())
    quality = f"{equal_count} of {len(tables)} tables identical"
    is_equal = 0 < equal_count == len(tables)
    yield Row(f"{job}, warm cache", "its cold run", "sample", threads, warm_s, cold_s, 10, quality, is_equal)
    if not names:
        peer_s, peer_tables = run_notebooks(export_baseline(directory), [], directory / "baseline-cache", threads)
        quality, peer = f"{len(tables)} tables against {len(peer_tables)}", f"commit {BASELINE_COMMIT}"
        is_equal = len(tables) >= len(peer_tables)
        yield Row(f"{job}, cold cache", peer, "sample", threads, cold_s, peer_s, 1, quality, is_equal)
