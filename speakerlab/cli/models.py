"""Opening either kind of model file: a `SpeakerRecognizer`'s, or a system's."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from speakerlab._utils.errors import InputError
from speakerlab.cli.output import print_message
lazy from speakerlab._utils.parallel import workers
lazy from speakerlab.recipes import get_systems
lazy from speakerlab.recognition.recognizer import SpeakerRecognizer
lazy from speakerlab.systems.base import System
lazy from speakerlab.systems.open_set import SystemRecognizer
lazy from speakerlab.systems.serialization import holds_system

DEFAULT_SYSTEM = "recognizer"


def add_recipe_option(parser: ArgumentParser) -> None:
    """Add ``--system`` to a command that reads a model."""
    parser.add_argument("--system", metavar="FILE.py:NAME", help="your own system, if the model was enrolled with one")


def add_embedding_option(parser: ArgumentParser, creates_model: bool = False) -> None:
    """Add ``--embedding``."""
    purpose = (
        "a pretrained network: campplus or an ONNX file" if creates_model else "the model's ONNX file, if it moved"
    )
    parser.add_argument("--embedding", metavar="NETWORK", help=purpose)


def get_recipe(options: Namespace) -> System | None:
    """Return the system that ``--system`` names, or None for the ordinary recognizer."""
    return None if options.system in (None, DEFAULT_SYSTEM) else get_systems(options.system)[options.system]


def load_model(options: Namespace) -> SpeakerRecognizer | SystemRecognizer:
    """Read ``options.model``. An ordinary model is read once, and imports none of the systems' libraries."""
    try:
        recognizer = load_recognizer(options)
    except InputError:
        if options.system == DEFAULT_SYSTEM or not holds_system(options.model):
            raise
        return SystemRecognizer.load(options.model, get_recipe(options))
    if options.system not in (None, DEFAULT_SYSTEM):
        raise InputError(f"{options.model} is a model of the recognizer, not of {options.system}; use another file")
    return recognizer


def load_recognizer(options: Namespace) -> SpeakerRecognizer:
    """Read ``options.model``, which must not be a system's."""
    recognizer = SpeakerRecognizer.load(options.model, getattr(options, "embedding", None))
    warn_if_format_1(recognizer, options.model)
    return recognizer


def warn_if_format_1(recognizer: SpeakerRecognizer, path: Path) -> None:
    """Tell the owner of a format-1 model to enroll again."""
    if recognizer.background.format == 1:
        print_message(
            f"note: {path} has format 1, which accepts too many impostors on a shared microphone; "
            "enroll the recordings again into a new file"
        )


@contextmanager
def open_model(options: Namespace) -> Iterator[SpeakerRecognizer | SystemRecognizer]:
    """Yield the model for scoring, with ``--strangers`` applied."""
    model = load_model(options)
    if options.strangers is not None:
        model.stranger_share = options.strangers
    if isinstance(model, SpeakerRecognizer):
        yield model
    else:
        with use_threads(options):
            yield model


def use_threads(options: Namespace) -> AbstractContextManager[None]:
    """Run jobs without forking, which would deadlock a user's system whose library has started threads."""
    return workers(options.jobs, options.scheduler, progress=True)
