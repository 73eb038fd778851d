"""``speakerlab train-background``."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speakerlab._utils.errors import InputError
from speakerlab.cli.inputs import load_subset
from speakerlab.cli.models import add_embedding_option
from speakerlab.cli.options import (
    CORPUS_HELP,
    add_model_argument,
    add_worker_options,
)
from speakerlab.cli.output import (
    print_message,
)
from speakerlab.cli.training import load_weights
lazy from speakerlab.recognition.recognizer import SpeakerRecognizer
lazy from speakerlab.recognition.training.background import train_background

SUMMARY = "train a background model on speakers who will not be enrolled"
WEIGHT_NAMES = ("network", "supervector", "detector")


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_model_argument(parser)
    add_worker_options(parser)
    parser.add_argument("corpus", metavar="CORPUS", help=CORPUS_HELP)
    parser.add_argument(
        "--subset", action="append", default=[], metavar="NAME", help="only these, and background files"
    )
    add_embedding_option(parser, creates_model=True)
    for name in WEIGHT_NAMES:
        parser.add_argument(f"--{name}", type=Path, metavar="NPZ", help=f"weights from train-{name}")
    parser.add_argument(
        "--conditions", action="store_true", help="each subset is a condition, and the background files are the cohort"
    )


def run_command(options: Namespace) -> int:
    """Run the command, and return its exit status."""
    if options.model.exists():
        raise InputError(f"{options.model} already exists; choose a new file")
    corpus = load_subset(options.corpus, None)
    if options.subset:
        kept = {recording for name in options.subset for recording in corpus.subset(name)}
        corpus = corpus.filter_recordings(kept.__contains__)
    weights = {name: load_weights(path) for name in WEIGHT_NAMES if (path := getattr(options, name))}
    background = train_background(corpus, options.embedding, weights, options.conditions)
    SpeakerRecognizer(background=background).save(options.model)
    print_message(f"{options.model}: ready; enroll into it, or pass it to enroll --background")
    return 0
