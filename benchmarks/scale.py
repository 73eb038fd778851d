"""The CPU time and peak memory of the commands on one thread, at a typical size and at ten times that.

The speakers are simulated by changing the speed of the sample's speakers, so this measures cost and not accuracy.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, product
from math import isqrt
from pathlib import Path

import numpy as np
import soundfile
from commands import SPEAKERLAB
from timing import measure_commands, run_command

from speakerlab import load_corpus
from speakerlab.audio.augmentation import perturb_speed
from speakerlab.audio.sound import SAMPLE_RATE_HZ, Sound

FACTORS = (1, 10)
#: The typical sizes.
SPEAKER_COUNT, DURATION_S, TRIAL_COUNT, FILE_COUNT, GRID_SIZE = 30, 180, 100_000, 5000, 4
RECORDINGS_PER_SPEAKER, FILES_PER_LISTED_SPEAKER = 4, 50
MIN_SPEED, SPEED_INCREMENT = 0.82, 0.02
#: The path of a speaker's file in each layout.
LAYOUT_PATHS = {
    "directories": "s{speaker}/{index}.wav",
    "VoxCeleb": "wav/id{speaker:05}/video{session}/{index:05}.wav",
    "Kaldi": "audio/{index}.wav",
    "Common Voice": "clips/{index}.mp3",
}
LOADING_SCRIPT = "import sys, speakerlab; assert len(speakerlab.load_corpus(sys.argv[1]).with_roles()) == {}"

#: A label and a command. A scenario yields them for a directory of inputs and one of `FACTORS`.
type Commands = Iterator[tuple[str, list[object]]]


def create_command(*arguments: object) -> list[object]:
    return [*SPEAKERLAB, *arguments, "--jobs", 1]


@cache
def load_speakers() -> list[list[Sound]]:
    groups = load_corpus("sample").by_speaker().values()
    return [[recording.load() for recording in group[:RECORDINGS_PER_SPEAKER]] for group in groups]


@cache
def write_corpus(directory: Path, factor: int) -> Path:
    corpus, speakers = directory / f"corpus-{factor}", load_speakers()
    for index in range(factor * SPEAKER_COUNT):
        speed_index, speaker_index = divmod(index, len(speakers))
        (corpus / str(index)).mkdir(parents=True)
        for recording_index, sound in enumerate(speakers[speaker_index]):
            samples = perturb_speed(sound, MIN_SPEED + SPEED_INCREMENT * speed_index).samples
            soundfile.write(corpus / str(index) / f"{recording_index}.flac", samples, SAMPLE_RATE_HZ)
    return corpus


@cache
def write_model(directory: Path) -> Path:
    run_command(
        create_command("enroll", directory / "typical.model", write_corpus(directory, 1)), XDG_STATE_HOME=directory
    )
    return directory / "typical.model"


def create_speaker_commands(directory: Path, factor: int) -> Commands:
    model, corpus = directory / f"{factor}.model", write_corpus(directory, factor)
    size = f"{SPEAKER_COUNT} speakers, {SPEAKER_COUNT * RECORDINGS_PER_SPEAKER} files"
    yield f"`enroll` | {size}", create_command("enroll", model, corpus)
    yield f"`identify` one file | {SPEAKER_COUNT} speakers", create_command("identify", model, corpus / "0" / "0.flac")
    yield f"`identify` | {size}", create_command("identify", model, corpus)


def create_evaluation_commands(directory: Path, factor: int) -> Commands:
    for system in ("mfcc-gmm", "ica-gpd"):
        command = create_command("evaluate", write_corpus(directory, factor), "--system", system)
        yield f"`evaluate --system {system}` | {SPEAKER_COUNT} speakers", command


def create_sweep_commands(directory: Path, factor: int) -> Commands:
    seeds = ",".join(map(str, range(factor * GRID_SIZE)))
    options = "--system", "mfcc-gmm", "--seeds", seeds, "--out", directory / f"sweep-{factor}"
    yield f"`sweep` | {GRID_SIZE} seeds", create_command("sweep", write_corpus(directory, 1), *options)


def create_duration_commands(directory: Path, factor: int) -> Commands:
    speech, path = np.concatenate([s.samples for sounds in load_speakers() for s in sounds]), directory / "long.flac"
    soundfile.write(path, np.resize(speech, SAMPLE_RATE_HZ * DURATION_S * factor), SAMPLE_RATE_HZ)
    for name in ("identify", "diarize"):
        yield f"`{name}` one file | {DURATION_S} s", create_command(name, write_model(directory), path)


def create_trial_commands(directory: Path, factor: int) -> Commands:
    """Every pair of the fewest recordings that give the number of trials."""
    corpus, count = write_corpus(directory, max(FACTORS)), factor * TRIAL_COUNT
    names = sorted(path.relative_to(corpus).as_posix() for path in corpus.glob("*/*"))[: isqrt(count - 1) + 1]
    pairs, rng = list(islice(product(names, repeat=2), count)), np.random.default_rng(0)
    labels = np.array([a.partition("/")[0] == b.partition("/")[0] for a, b in pairs], int)
    trials, scores = directory / "trials.txt", directory / "scores.txt"
    trials.write_text("".join(f"{label} {a} {b}\n" for label, (a, b) in zip(labels, pairs)))
    scores.write_text("".join(f"{a} {b} {score:.4f}\n" for (a, b), score in zip(pairs, rng.normal(3 * labels))))
    command = create_command("verify", write_model(directory), "--trials", trials, "--audio-root", corpus, "--csv")
    yield f"`verify --trials` | {TRIAL_COUNT:,} lines", command
    yield f"`score --trials` | {TRIAL_COUNT:,} lines", [*SPEAKERLAB, "score", scores, "--trials", trials]


def create_layout_commands(directory: Path, factor: int) -> Commands:
    """The files are empty, since listing a corpus decodes nothing."""
    for layout, template in LAYOUT_PATHS.items():
        root, count = directory / f"{layout}-{factor}", factor * FILE_COUNT
        speakers = [index // FILES_PER_LISTED_SPEAKER for index in range(count)]
        paths = [root / template.format(speaker=s, session=i % 3, index=i) for i, s in enumerate(speakers)]
        for parent in {path.parent for path in paths}:
            parent.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.touch()
        if layout == "Kaldi":
            (root / "wav.scp").write_text("".join(f"u{path.stem} {path}\n" for path in paths))
            (root / "utt2spk").write_text("".join(f"u{path.stem} s{s}\n" for path, s in zip(paths, speakers)))
        elif layout == "Common Voice":
            rows = (f"s{speaker}\t{path.name}\n" for path, speaker in zip(paths, speakers))
            (root / "validated.tsv").write_text("client_id\tpath\n" + "".join(rows))
        command = [sys.executable, "-c", LOADING_SCRIPT.format(count), root]
        yield f"`load_corpus`, {layout} | {FILE_COUNT:,} files", command


SCENARIOS: dict[str, Callable[[Path, int], Commands]] = {
    "speakers": create_speaker_commands,
    "evaluation": create_evaluation_commands,
    "sweep": create_sweep_commands,
    "duration": create_duration_commands,
    "trials": create_trial_commands,
    "layouts": create_layout_commands,
}


def main(directory: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(SCENARIOS), help="default: all")
    names = parser.parse_args().names or SCENARIOS
    caches = {"XDG_CACHE_HOME": directory, "XDG_STATE_HOME": directory}
    print("| Job | Typical size | Time (s) | At 10× | Memory (MB) | At 10× |\n|---|---|--:|--:|--:|--:|")
    for name in names:
        costs: dict[str, list[tuple[float, float]]] = {}
        for factor in FACTORS:
            for label, command in SCENARIOS[name](directory, factor):
                costs.setdefault(label, []).append(measure_commands(command, threads=1, **caches))
        for label, ((time_s, peak_mb), (large_time_s, large_peak_mb)) in costs.items():
            print(f"| {label} | {time_s:.1f} | {large_time_s:.1f} | {peak_mb:.0f} | {large_peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
