"""Building a background model around a network: its cohort and its calibration."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from speakerlab._utils.archive import Arrays
from speakerlab._utils.errors import InputError, NoSpeechError
from speakerlab._utils.files import StrPath
from speakerlab._utils.parallel import run_parallel
from speakerlab.audio.augmentation import add_colored_noise, add_reverberation, apply_random_microphone
from speakerlab.audio.sound import Sound
from speakerlab.corpora.corpus import Corpus, Recording
from speakerlab.features.speech_segments import FRAME_RATE_HZ
from speakerlab.models.network import EmbeddingNetwork
from speakerlab.recognition.background import PREFIX
from speakerlab.recognition.embedding import (
    BANDS,
    Band,
    Embedding,
    normalize_length,
    quantize_directions,
    stack_embeddings,
    sum_embeddings,
)
from speakerlab.recognition.neural import EXTRACTION_SETTINGS, NeuralBackground
from speakerlab.recognition.pretrained import OnnxNetwork
from speakerlab.recognition.scoring import Cohort, split_embeddings
from speakerlab.recognition.serialization import load_default_background, load_network_background
from speakerlab.recognition.training.calibration import Condition, fit_calibration

MIN_SPEAKER_COUNT = 8
MAX_SPEAKER_COUNT, MAX_RECORDINGS_PER_SPEAKER, MAX_RECORDING_S = 200, 14, 15.0  # these bound time and memory
MAX_TEST_S, SHORT_TEST_S = 4.0, 0.6
JOINED_TEST_COUNTS = (3, 7)  # tests are summed to stand for longer ones

type Channel = Callable[[Sound], Sound]


class SpeakerEmbeddings(NamedTuple):
    """One speaker under one condition: enrollments and tests of several lengths."""

    enrollments: list[Embedding]
    tests: list[Embedding]


def train_background(
    corpus: Corpus,
    embedding: StrPath | None = None,
    weights: Mapping[str, Arrays] | None = None,
    use_subsets_as_conditions: bool = False,
    seed: int = 0,
) -> NeuralBackground:
    """Fit the cohort and the calibration on speakers who will not be enrolled.

    Parameters
    ----------
    corpus : Corpus
        At least 8 speakers with two recordings each. They are used as recorded and through two simulated shared
        channels, and join the network's shipped cohort if it has one.
    embedding : str or path, optional
        "campplus" or an ONNX file.
    weights : mapping, optional
        Arrays from the training commands, under the keys "network", "supervector" and "detector". New weights of
        either extractor replace both of the package's. With `embedding`, the "network" is fused with it.
    use_subsets_as_conditions : bool
        Take each subset as one condition, with nothing simulated, and the "background" recordings as the whole cohort.
    seed : int
    """
    extractor, inherited = create_extractor(embedding, weights or {})
    rng = np.random.default_rng(seed)
    condition_groups: list[tuple[list[list[Recording]], Channel | None]]
    if use_subsets_as_conditions:
        subsets = [corpus.subset(name).filter_recordings(lambda r: r.role != "background") for name in corpus.subsets]
        condition_groups = [(_select_groups(subset, rng), None) for subset in subsets]
        cohort_groups, inherited = list(corpus.background.by_speaker().values()), None
    else:
        cohort_groups = _select_groups(corpus, rng)
        condition_groups = [(cohort_groups, channel) for channel in (None, _apply_shared_room, _apply_shared_noise)]
    conditions = [embed_condition(extractor, groups, channel) for groups, channel in condition_groups]
    if use_subsets_as_conditions:
        embeddings = run_parallel(_embed_cohort_speaker, [(extractor, group) for group in cohort_groups], "cohort")
        cohort = [embedding for embedding in embeddings if embedding.sums]
    else:
        cohort = [speaker.enrollments[0] for speaker in conditions[0]]
    if (speaker_count := min(len(cohort), *map(len, conditions))) < MIN_SPEAKER_COUNT:
        raise InputError(
            f"{corpus.name}: a background model needs {MIN_SPEAKER_COUNT} speakers with two recordings of speech "
            f"each (50 or more work well); there are {speaker_count}"
        )
    digests = sorted({recording.compute_digest() for group in cohort_groups for recording in group})
    return assemble_background(extractor, cohort, conditions, digests, inherited, seed)


def assemble_background(
    extractor: NeuralBackground,
    cohort_embeddings: Sequence[Embedding],
    conditions: Sequence[Sequence[SpeakerEmbeddings]],
    training_digests: list[str],
    inherited: NeuralBackground | None = None,
    seed: int = 0,
) -> NeuralBackground:
    """Add a cohort and a calibration for each band to `extractor`. The cohort of `inherited` is kept too."""
    arrays = dict(extractor.arrays)
    for band in BANDS:
        base = inherited.scorers[band] if inherited else None
        has_band = any(len(select_band(c, band)) >= MIN_SPEAKER_COUNT for c in conditions)
        if not has_band and inherited:  # a corpus of telephone speech says nothing about the wide band
            arrays |= {f"{PREFIX}{band}/{name}": array for name, array in inherited.get_arrays(band).items()}
            continue
        if not has_band and not extractor.pretrained:
            raise InputError(f"new weights need wideband recordings of {MIN_SPEAKER_COUNT} speakers")
        source = band if has_band else Band.NARROW
        usable = [speakers for c in conditions if len(speakers := select_band(c, source)) >= MIN_SPEAKER_COUNT]
        means = stack_embeddings([embedding for embedding in cohort_embeddings if source in embedding.sums], source)[0]
        projection = extractor.build_projection(band)
        vectors = split_embeddings(means, projection)[0]
        center = base.cohort.center if base else vectors.mean(0)
        rows = np.vstack([vectors - center, *([base.cohort.vectors] if base else [])])
        quantized = quantize_directions(rows)
        cohort = Cohort(center, normalize_length(quantized.astype(np.float32)), projection)
        sides = [build_condition(speakers, cohort, source) for speakers in usable]
        calibration = fit_calibration(sides, base.calibration if base else None, seed, bool(extractor.pretrained))
        fields = {"center": center, "cohort": quantized, **calibration._asdict()}
        arrays |= {f"{PREFIX}{band}/{name}": array for name, array in fields.items()}
    document = extractor.document | {"training_digests": training_digests}
    return NeuralBackground(document, arrays, extractor.network_source)


def create_extractor(
    embedding: StrPath | None, weights: Mapping[str, Arrays]
) -> tuple[NeuralBackground, NeuralBackground | None]:
    """Return a background that can only embed, and the shipped background of the same extractor if there is one."""
    if embedding and "supervector" in weights:
        raise InputError("a pretrained embedding can be fused with a network, but not with a supervector")
    if "supervector" in weights and "network" not in weights:
        raise InputError("the weights of a supervector need those of a network")
    if "network" in weights:
        EmbeddingNetwork(weights["network"])  # raises InputError if an array is missing or invalid
    if "supervector" in weights:
        expected_names = load_default_background().get_arrays("supervector").keys()
        if differing_names := expected_names ^ weights["supervector"].keys():
            raise InputError(f"not the weights of a supervector: {min(differing_names)!r} is missing or unexpected")
    pretrained, groups, inherited = OnnxNetwork(embedding) if embedding else None, dict(weights), None
    if "network" not in groups:
        inherited = load_network_background(pretrained) if pretrained else load_default_background()
    if inherited:
        groups |= {name: inherited.get_arrays(name) for name in ("network", "supervector")}
    if pretrained:
        groups["network"] = groups.get("network", {}) | {"fingerprint": pretrained.compute_fingerprint()}
    groups["detector"] = groups.get("detector") or load_default_background().get_arrays("detector")
    arrays = {f"{PREFIX}{group}/{name}": array for group, named in groups.items() for name, array in named.items()}
    settings = inherited.settings if inherited else EXTRACTION_SETTINGS
    document = {"sha256": pretrained and pretrained.sha256, "training_digests": [], **settings}
    return NeuralBackground(document, arrays, pretrained.source if pretrained else None), inherited


def _select_groups(corpus: Corpus, rng: np.random.Generator) -> list[list[Recording]]:
    """Return a bounded random selection of each speaker's recordings."""
    groups = [group for group in corpus.by_speaker().values() if len(group) > 1]
    groups = [groups[index] for index in np.sort(rng.permutation(len(groups))[:MAX_SPEAKER_COUNT])]
    return [[group[i] for i in np.sort(rng.permutation(len(group))[:MAX_RECORDINGS_PER_SPEAKER])] for group in groups]


def _apply_shared_room(sound: Sound) -> Sound:
    """Simulate the same room and microphone for every recording."""
    reverberant = add_reverberation(sound, 0.4, np.random.default_rng(0), direct_db=6)
    return apply_random_microphone(reverberant, np.random.default_rng(0))


def _apply_shared_noise(sound: Sound) -> Sound:
    """Simulate steady noise with the same spectrum in every recording, at 10 dB."""
    return add_colored_noise(sound, 10, np.random.default_rng(1))


def embed_condition(
    extractor: NeuralBackground, groups: Sequence[Sequence[Recording]], channel: Channel | None = None
) -> list[SpeakerEmbeddings]:
    """Embed each speaker's recordings through `channel`, and keep the speakers who have an enrollment and a test."""
    speakers = run_parallel(_embed_speaker, [(extractor, group, channel) for group in groups], "embedding")
    return [speaker for speaker in speakers if speaker.enrollments and speaker.tests]


def _embed_speaker(
    extractor: NeuralBackground, group: Sequence[Recording], channel: Channel | None
) -> SpeakerEmbeddings:
    group = sorted(group, key=lambda recording: recording.role != "enroll")
    enrollment_count = min(sum(r.role == "enroll" for r in group) or len(group) // 2, len(group) - 1)
    enrollments, tests, short_tests = (list[Embedding]() for _ in range(3))
    bands = BANDS, (Band.NARROW,)
    for index, recording in enumerate(group):
        is_test = index >= enrollment_count
        sound = recording.load(MAX_TEST_S if is_test else MAX_RECORDING_S)
        sound = channel(sound) if channel else sound
        mel_power, is_speech = extractor.detect_speech(sound)
        with suppress(NoSpeechError):
            (tests if is_test else enrollments).append(extractor.embed_speech(sound, mel_power, is_speech, *bands))
            stop = int(np.searchsorted(np.cumsum(is_speech), SHORT_TEST_S * FRAME_RATE_HZ))
            if is_test and index % 2 and stop < len(is_speech):
                short_tests.append(extractor.embed_speech(sound, mel_power[:stop], is_speech[:stop], *bands))
    joined = [
        sum_embeddings(tests[start : start + count])
        for count in JOINED_TEST_COUNTS
        for start in range(0, len(tests) - count // 2, count)
    ]
    # A full enrollment is listed twice, since it is the usual case.
    full = [sum_embeddings(enrollments)] * 2 if enrollments else []
    return SpeakerEmbeddings([*full, *enrollments[:1]], tests + short_tests + joined)


def _embed_cohort_speaker(extractor: NeuralBackground, group: Sequence[Recording]) -> Embedding:
    embeddings = []
    for recording in group[:MAX_RECORDINGS_PER_SPEAKER]:
        with suppress(NoSpeechError):
            embeddings.append(extractor.extract_embedding(recording.load(MAX_RECORDING_S), BANDS, BANDS))
    return sum_embeddings(embeddings)


def select_band(speakers: Sequence[SpeakerEmbeddings], band: Band) -> list[SpeakerEmbeddings]:
    """Keep the embeddings that the recognizer would compare in `band`, and the speakers who still have both kinds."""
    selected = (
        SpeakerEmbeddings(*([e for e in group if band == Band.NARROW or e.is_wideband] for group in speaker))
        for speaker in speakers
    )
    return [speaker for speaker in selected if all(speaker)]


def build_condition(speakers: Sequence[SpeakerEmbeddings], cohort: Cohort, band: Band) -> Condition:
    """Describe the speakers of one condition in `band`."""
    fields: list = []
    for groups in zip(*speakers):
        side = cohort.build_side(*stack_embeddings([embedding for group in groups for embedding in group], band))
        fields += [side, np.repeat(np.arange(len(groups)), [len(group) for group in groups])]
    condition = Condition(*fields)
    # The fit needs only inner products with the enrollments, so a basis of their span keeps them at a lower dimension.
    basis = np.linalg.qr(condition.enrollments.supervectors.T).Q
    enrollments, tests = (
        side._replace(supervectors=side.supervectors @ basis) for side in (condition.enrollments, condition.tests)
    )
    return condition._replace(enrollments=enrollments, tests=tests)
