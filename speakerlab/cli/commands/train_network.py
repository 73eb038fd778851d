"""``speakerlab train-network``."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speakerlab._utils.errors import InputError
from speakerlab.cli import training
lazy from speakerlab.recognition.serialization import load_default_background
lazy from speakerlab.recognition.training.config import NetworkConfig, infer_network_settings
lazy from speakerlab.recognition.training.network import train_network

SUMMARY = "train a speaker embedding network (needs the extra 'train')"


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    training.add_training_arguments(parser)
    parser.add_argument("--initial", metavar="NPZ", help="start from these weights, or from the package's: 'default'")
    parser.add_argument(
        "--pitch-shift", dest="pitch_shift_fraction", type=float, metavar="FRACTION", help="of examples (default: 0.2)"
    )
    parser.add_argument("--architecture", metavar="NAME", help="tiny, small (default) or large")
    parser.add_argument("--spectral-augmentation", action="store_true", help="augment mel power, which suits a CPU")
    parser.add_argument("--mean-removal", type=float, metavar="FRACTION", help="of each band's mean (default: 0.75)")
    parser.add_argument("--teacher", type=Path, metavar="CHECKPOINT", help="distill this network of the same speakers")


def run_command(options: Namespace) -> int:
    """Run the command, and return its exit status."""
    settings, initial_arrays = training.get_config_overrides(options), None
    if options.initial is not None:
        if options.initial == "default":
            initial_arrays = load_default_background().get_arrays("network")
        else:
            initial_arrays = training.load_weights(Path(options.initial))
        for name, value in infer_network_settings(initial_arrays).items():
            if settings.setdefault(name, value) != value:
                raise InputError(f"{name} is {settings[name]}, but the --initial network has {value}")
    config = NetworkConfig(**settings)
    data = training.prepare_training(options, config.seed)
    checkpoint_path = training.get_checkpoint_path(options.output)
    arrays = train_network(
        data, config, checkpoint_path, options.teacher, options.device, training.print_progress, initial_arrays
    )
    training.save_weights(options.output, arrays)
    return 0
