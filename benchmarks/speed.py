"""Time speakerlab and its peers side by side on real speech, and check that their quality is equal."""

import argparse
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from timing import Row, measure_job
lazy import baseline
lazy import commands
lazy import libraries
lazy import pytorch

from speakerlab import load_corpus
from speakerlab.corpora.corpus import Corpus

JOB_FACTORIES = {
    "mfcc": lambda corpus: libraries.create_mfcc_jobs(corpus),
    "em": lambda corpus: libraries.create_em_jobs(corpus),
    "scoring": lambda corpus: libraries.create_scoring_jobs(corpus),
    "fastica": lambda corpus: libraries.create_fastica_jobs(corpus),
    "infomax": lambda corpus: libraries.create_infomax_jobs(corpus),
    "autograd": lambda corpus: pytorch.create_gradient_jobs(corpus),
    "network": lambda corpus: pytorch.create_network_jobs(corpus),
}
BENCHMARKS = [*JOB_FACTORIES, "gpd", "commands", "release", "notebook", "report"]
SLOW_BENCHMARKS = ("infomax", "report")
RESULTS_PATH = Path(__file__).with_name("results.csv")
PAGE_PATH = Path(__file__).parents[1] / "docs" / "speed.md"
TABLE_HEADER = (
    "| Job | Peer | Size | Threads | Time (s) | Ratio | Target | Quality |\n|---|---|---|--:|--:|--:|--:|---|\n"
)


def run_benchmark(name: str, corpus: Corpus, directory: Path, options: argparse.Namespace) -> Iterator[Row]:
    if name in JOB_FACTORIES:
        return (measure_job(job, options.repeats) for job in JOB_FACTORIES[name](corpus))
    if name == "gpd":
        return baseline.measure_gpd(corpus, directory)
    if name == "release":
        return commands.measure_against_baseline(corpus, directory, options.repeats)
    if name == "commands":
        interpreters = dict.fromkeys(options.peers, sys.executable)
        interpreters |= {"resemblyzer": options.resemblyzer} if options.resemblyzer else {}
        return commands.measure_identification(corpus, directory, interpreters, options.threads)
    return baseline.measure_notebooks([options.notebook] if name == "notebook" else [], directory, max(options.threads))


def format_row(row: Row) -> str:
    """Return a line of the Markdown table."""
    ratio = row.peer_time_s / row.time_s
    target = "" if pd.isna(row.target_ratio) else f"{row.target_ratio:g}"
    target += ", missed" if target and ratio < row.target_ratio else ""
    quality = row.quality if row.is_quality_equal else f"{row.quality}, **worse**"
    cells = row.job, row.peer, row.size, row.threads, f"{row.time_s:.3g}", f"**{ratio:.2f}**", target, quality
    return f"| {' | '.join(map(str, cells))} |\n"


def store_rows(name: str, rows: list[Row]) -> None:
    """Replace the rows of the benchmark `name` in the results file, and rewrite the table on the page."""
    results = pd.DataFrame(rows).assign(benchmark=name)
    if RESULTS_PATH.exists():
        results = pd.concat([pd.read_csv(RESULTS_PATH).query("benchmark != @name"), results])
    results = results.sort_values("benchmark", key=lambda names: names.map(BENCHMARKS.index), kind="stable")
    results.to_csv(RESULTS_PATH, index=False, float_format="%.4g")
    lines = [format_row(Row(*values)) for values in results[list(Row._fields)].itertuples(index=False)]
    pattern = re.escape(TABLE_HEADER) + r"(\|.*\n)*"
    PAGE_PATH.write_text(re.sub(pattern, lambda _: TABLE_HEADER + "".join(lines), PAGE_PATH.read_text()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[*BENCHMARKS, "all"], help=f"default: all but {SLOW_BENCHMARKS}")
    parser.add_argument("--corpus", default="sample", help="its last subset is used (default: sample)")
    parser.add_argument("--repeats", type=int, default=3, help="of each function benchmark and release (default: 3)")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, os.cpu_count() or 1}), help="of commands")
    parser.add_argument("--peers", nargs="*", choices=["gmm", "gmm-ubm"], default=["gmm-ubm"], help="of commands")
    parser.add_argument("--resemblyzer", metavar="PYTHON", help="an interpreter that has Resemblyzer")
    parser.add_argument("--notebook", default="05", help="the notebook to run cold and warm (default: 05)")
    parser.add_argument("--store", action="store_true", help="update results.csv and docs/speed.md")
    options = parser.parse_args()
    names = BENCHMARKS if "all" in options.names else options.names
    warnings.simplefilter("ignore")  # the iterative peers are stopped before they converge
    corpus = load_corpus(options.corpus).with_roles()
    corpus, exit_status = corpus.subset(corpus.subsets[-1]), 0

    print(TABLE_HEADER, end="")
    with tempfile.TemporaryDirectory() as directory:
        for name in names or [name for name in BENCHMARKS if name not in SLOW_BENCHMARKS]:
            try:
                rows = list(run_benchmark(name, corpus, Path(directory), options))
            except (ImportError, RuntimeError) as error:  # a missing peer or a failed command
                print(f"{name} was not measured: {error}", file=sys.stderr)
                exit_status = 1
                continue
            print(*map(format_row, rows), sep="", end="", flush=True)
            exit_status |= not all(row.is_quality_equal for row in rows)
            if options.store:
                store_rows(name, rows)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
