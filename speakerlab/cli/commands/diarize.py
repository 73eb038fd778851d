"""``speakerlab diarize``."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speakerlab._utils.errors import InputError
from speakerlab.cli.inputs import expand_audio_paths
from speakerlab.cli.models import add_embedding_option, load_recognizer
from speakerlab.cli.options import add_false_accept_option, add_model_argument, add_worker_options
from speakerlab.cli.output import report_errors
lazy from speakerlab._utils.files import check_output, write_output
lazy from speakerlab.corpora.rttm import UNKNOWN, escape_field, format_rttm
lazy from speakerlab.recognition.diarization import diarize

SUMMARY = "find who speaks when, and write RTTM"


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_model_argument(parser)
    add_worker_options(parser)
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help="files and directories")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the RTTM here (default: standard output)")
    add_false_accept_option(parser)
    add_embedding_option(parser)


def run_command(options: Namespace) -> int:
    """Run the command, and return its exit status."""
    recognizer, files = load_recognizer(options), expand_audio_paths(options.audio)
    if options.strangers is not None:
        recognizer.stranger_share = options.strangers
    _require_distinct_labels([UNKNOWN, *recognizer.speakers])
    # A file's id is its stem, as scoring tools expect, unless two files share one.
    stems = [Path(file).stem for file in files]
    recording_ids = stems if len(set(map(escape_field, stems))) == len(files) else files
    inputs, text, errors = [options.model, *files], "", []
    if options.out:
        check_output(options.out, inputs)
    for file, recording_id in zip(files, recording_ids):
        try:
            text += format_rttm(recording_id, diarize(recognizer, file))
        except InputError as error:
            errors.append(error)
    if not options.out:
        print(text, end="")
    elif len(errors) < len(files):
        with write_output(options.out, inputs) as temporary_path:
            temporary_path.write_text(text, "utf-8", "surrogateescape")
    return report_errors(errors)


def _require_distinct_labels(names: list[str]) -> None:
    first_names: dict[str, str] = {}
    for name in names:
        if (field := escape_field(name)) in first_names:
            raise InputError(
                f"the speaker labels {first_names[field]!r} and {name!r} are both {field!r} in RTTM; rename one"
            )
        first_names[field] = name
