"""What the training commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
lazy from zipfile import BadZipFile

lazy import numpy as np

from speakerlab._utils.errors import InputError
from speakerlab.cli.options import CORPUS_HELP
from speakerlab.cli.output import print_message
lazy from speakerlab._utils.files import write_atomically
lazy from speakerlab.corpora.loading import load_corpus
lazy from speakerlab.recognition.training.data import TrainingData
lazy from speakerlab.recognition.training.loading import load_training_data
lazy from speakerlab.recognition.training.loop import select_device

CONFIG_OPTION_NAMES = (
    "step_count",
    "batch_size",
    "learning_rate",
    "crop_frame_counts",
    "speed_numerators",
    "seed",
    "architecture",
    "mean_removal",
    "pitch_shift_fraction",
    "spectral_augmentation",
)


def add_training_arguments(parser: ArgumentParser) -> None:
    """Declare the output, the data, the schedule and the device."""
    add = parser.add_argument
    add("output", type=Path, metavar="OUTPUT", help="the .npz file to write; OUTPUT.checkpoint resumes the training")
    add("corpus", metavar="CORPUS", help=CORPUS_HELP)
    add("--noise", type=Path, action="append", default=[], metavar="DIR", help="audio without speech (repeatable)")
    add("--rooms", type=Path, metavar="DIR", help="room impulse responses")
    add("--microphones", type=Path, metavar="DIR", help="microphone impulse responses")
    add("--no-trim", dest="trim", action="store_false", help="the pauses are already removed from the speech")
    add("--steps", dest="step_count", type=int, metavar="N", help="optimizer steps")
    add("--batch-size", type=int, metavar="N", help="examples in each step, a multiple of 4")
    add("--learning-rate", type=float, metavar="RATE", help="the peak of the schedule (default: 0.004)")
    add("--crops", dest="crop_frame_counts", type=int, nargs="+", metavar="N", help="example lengths in 10 ms frames")
    add("--speeds", dest="speed_numerators", type=int, nargs="+", metavar="N", help="speed factors in sixteenths")
    add("--seed", type=int, metavar="N", help="random seed (default: 0)")
    add("--device", choices=["cpu", "cuda"], help="default: cuda if it is available")


def get_config_overrides(options: Namespace) -> dict:
    """Return the fields of `TrainingConfig` or `NetworkConfig` that the options set."""
    values = {name: value for name in CONFIG_OPTION_NAMES if (value := getattr(options, name, None)) is not None}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def get_checkpoint_path(output_path: Path) -> Path:
    """Return the path of the checkpoint that belongs to `output_path`."""
    return output_path.with_name(f"{output_path.name}.checkpoint")


def prepare_training(options: Namespace, seed: int) -> TrainingData:
    """Check the installation, the device and the output, and then load the audio."""
    if missing := [name for name in ("torch", "soundfile") if find_spec(name) is None]:
        raise InputError(f"training needs {' and '.join(missing)}: pip install 'speakerlab-notebooks[train]'")
    if options.output.exists():
        raise InputError(f"{options.output} already exists; choose a new file")
    select_device(options.device)
    corpus = load_corpus(options.corpus)
    data = load_training_data(corpus, options.noise, options.rooms, options.microphones, seed, options.trim)
    print_message(f"training on {len(data.speech.lengths)} speakers")
    return data


def print_progress(step: int, loss: float) -> None:
    """Report a checkpoint."""
    print_message(f"step {step}: loss {loss:.3f}")


def load_weights(path: Path) -> dict[str, np.ndarray]:
    """Read the arrays of `save_weights`."""
    try:
        return dict(np.load(path))
    except ValueError, TypeError, EOFError, BadZipFile:
        raise InputError(f"{path}: not an .npz file of weights") from None


def save_weights(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write `arrays` as a NumPy .npz file."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    print_message(f"{path}: written")
