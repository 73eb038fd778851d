"""Reading and writing the recognizer's model files, formats 1 and 2; see docs/model-format.md."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from speakerlab._utils.archive import Arrays, read_archive, write_archive
from speakerlab._utils.errors import InputError
from speakerlab._utils.files import BUNDLE_DIRECTORY, StrPath
from speakerlab._utils.text import normalize_name
from speakerlab.recognition.background import Background
from speakerlab.recognition.embedding import Band, Embedding
from speakerlab.recognition.neural import NeuralBackground
from speakerlab.recognition.speakers import EnrolledSpeaker
lazy from speakerlab.recognition.pretrained import CAMPPLUS, OnnxNetwork
lazy from speakerlab.recognition.supervector.background import SupervectorBackground

DEFAULT_BACKGROUND_PATH = BUNDLE_DIRECTORY / "data" / "background.model"
CAMPPLUS_BACKGROUND_PATH = BUNDLE_DIRECTORY / "data" / "campplus.model"
MAX_SPEECH_S = 1e12
MIN_FINGERPRINT_COSINE = 0.9  # unrelated networks give about 0


class StoredModel(NamedTuple):
    """The content of a model file."""

    background: Background
    false_accept_rate: float
    speakers: Mapping[str, EnrolledSpeaker]


def read_model(path: StrPath) -> StoredModel:
    """Read a model file. Raises `InputError` if it is missing, damaged, foreign or newer."""
    with read_archive(path) as (document, arrays):
        return decode_model(document, arrays)


def decode_model(document: dict[str, Any], arrays: Arrays) -> StoredModel:
    """Build a model from a file's content. Call it inside `read_archive`, which reports what it raises."""
    if "system" in document:
        raise InputError("it holds a system from enroll --system, not the recognizer")
    background: Background
    if document["format"] == 1:
        background = SupervectorBackground(document["background"], arrays, load_default_background().detector)
    else:
        background = NeuralBackground(document["background"], arrays, document["network_source"])
    background.validate()
    speakers = {}
    for index, entry in enumerate(document["speakers"]):
        embedding = Embedding({}, {})
        for band in map(Band, entry["seconds"]):
            if not 0 < (seconds := entry["seconds"][band]) < MAX_SPEECH_S:
                raise ValueError(f"a speaker has {seconds} s of speech")
            embedding.sums[band] = arrays[f"speakers/{index}/{band}"].reshape(background.scorers[band].dimension)
            embedding.seconds[band] = float(seconds)
        if Band.NARROW not in embedding.sums:
            raise ValueError("a speaker has no speech")
        speakers[normalize_name(entry["name"])] = EnrolledSpeaker({frozenset(entry["recordings"]): embedding})
    return StoredModel(background, validate_false_accept_rate(document["stranger_share"]), speakers)


def write_model(path: StrPath, model: StoredModel) -> None:
    """Write `model` atomically, in the format of its background."""
    background, entries = model.background, []
    arrays = dict(background.arrays)
    for index, (name, speaker) in enumerate(sorted(model.speakers.items())):
        sums, seconds = speaker.embedding
        entries.append({"name": name, "seconds": seconds, "recordings": sorted(speaker.digests)})
        arrays |= {f"speakers/{index}/{band}": array for band, array in sums.items()}
    document = {
        "format": background.format,
        "stranger_share": model.false_accept_rate,
        "speakers": entries,
        "background": background.document,
    }
    if isinstance(background, NeuralBackground):
        document["network_source"] = background.network_source
    write_archive(path, document, arrays)


def validate_false_accept_rate(rate: float) -> float:
    """Return `rate` as a float, or raise `InputError` if it is not between 0 and 1."""
    if not 1e-9 <= rate < 1:
        raise InputError(f"the fraction of impostors to accept must be between 0 and 1 (5 % is 0.05), not {rate}")
    return float(rate)


@cache
def load_default_background() -> NeuralBackground:
    """Return the background model that ships with the package."""
    return _load_bundled_background(DEFAULT_BACKGROUND_PATH)


def _load_bundled_background(path: StrPath) -> NeuralBackground:
    with read_archive(path) as (document, arrays):
        return NeuralBackground(document["background"], arrays, document["network_source"])


def load_network_background(network: OnnxNetwork) -> NeuralBackground | None:
    """Return the shipped background for `network` if it is CAM++, in any export, and otherwise None."""
    background = _load_bundled_background(CAMPPLUS_BACKGROUND_PATH)
    fingerprint, expected = network.compute_fingerprint(), background.get_arrays("network")["fingerprint"]
    if fingerprint.shape != expected.shape or not fingerprint @ expected >= MIN_FINGERPRINT_COSINE:
        return None
    return NeuralBackground(background.document | {"sha256": network.sha256}, background.arrays, network.source)


def resolve_background(background: Background | StrPath | None, embedding: StrPath | None) -> Background:
    """Return the background that the arguments of `SpeakerRecognizer` name."""
    if background is not None and not isinstance(background, Background):
        background = read_model(background).background
    if embedding is None:
        return background or load_default_background()
    network = OnnxNetwork(embedding)
    if background is None:
        if not (background := load_network_background(network)):
            raise InputError(
                f"{embedding}: only {CAMPPLUS} comes with a calibration. Calibrate this network with "
                "train-background --embedding, and pass the result as --background"
            )
        return background
    if background.document.get("sha256") != network.sha256:
        raise InputError(f"{embedding}: the model was made with another network; enroll into a new file")
    return NeuralBackground(background.document, background.arrays, network.source)
