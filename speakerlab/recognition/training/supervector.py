"""Training the supervector's universal background model and its projections."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.utils.extmath import randomized_svd

from speakerlab._utils.archive import Arrays
from speakerlab._utils.errors import InputError
from speakerlab._utils.parallel import run_parallel
from speakerlab.audio.augmentation import RecordedChannels, add_colored_noise, apply_random_microphone, perturb_speed
from speakerlab.audio.sound import Sound
from speakerlab.corpora.corpus import Corpus, Recording
from speakerlab.features.log_mel import HOP_LENGTH, compute_mel_power
from speakerlab.features.speech_segments import SpeechSegment, extract_speech_segments
from speakerlab.features.voice_detector import VoiceDetector
from speakerlab.models import gaussians
from speakerlab.models.mixture import GMM
from speakerlab.recognition.embedding import BANDS, Band, attenuate_nuisance, quantize_directions
from speakerlab.recognition.serialization import load_default_background
from speakerlab.recognition.supervector.extractor import (
    StreamModel,
    compute_class_scatter,
    extract_stream_frames,
    extract_supervectors,
)
from speakerlab.recognition.supervector.projection import CONFIG
from speakerlab.recognition.training.data import apply_gsm_codec, quantize_clip

MIN_SPEECH_S, MAX_SPEAKER_S = 4.0, 120.0
CLIP_RANGE_S, CLIP_INTERVAL_S = (1.2, 3.0), 1.5
MIN_CLIP_COUNT, MAX_CLIP_COUNT = 5, 32  # for each speaker and speed
#: Each speed makes another class of a speaker with this much speech.
EXTRA_SPEEDS, MIN_PERTURBED_SPEECH_S = (0.9, 1.1), 30.0
ROOM_PROBABILITY, RECORDED_NOISE_PROBABILITY, COLORED_NOISE_PROBABILITY = 0.35, 0.45, 0.1
GSM_PROBABILITY = 0.35  # in the narrow band
SNR_RANGE_DB = (6.0, 25.0)
UBM_SPEAKER_COUNT, UBM_CLIP_COUNT, UBM_SPEAKER_S = 400, 3, 20.0
CLASS_COUNT, CLASS_FEATURE_COUNT, CLASS_POSTERIOR_SCALE = 3, 6, 0.5
NUISANCE_COUNT, NUISANCE_DAMPING = 400, 0.2
STORED_NUISANCE_COUNT = 128  # the rest are only folded into LDA
MIN_SPEAKER_COUNT = 8


def train_supervector(
    corpus: Corpus, channels: RecordedChannels, dimension: int = 192, component_count: int = 128, seed: int = 0
) -> Arrays:
    """Train both bands on augmented clips of `corpus`, and return arrays for ``train-background --supervector``.

    Parameters
    ----------
    corpus : Corpus
        Speakers with less than 4 s of speech are left out. Every supervector is held in memory: 65 kB a clip.
    channels : RecordedChannels
        Noise and rooms to add.
    dimension : int
        Of the projection; at most the number of classes.
    component_count : int
        Of the universal background model.
    seed : int
    """
    models, classes = extract_training_supervectors(corpus, channels, component_count, seed)
    arrays = {f"{index}/{name}": array for index, model in enumerate(models) for name, array in model._asdict().items()}
    for index, band in enumerate(BANDS):
        projection = fit_projection([bands[index] for bands in classes], dimension, seed)
        arrays |= {f"{band}/{name}": array for name, array in projection.items()}
    return arrays


def extract_training_supervectors(
    corpus: Corpus, channels: RecordedChannels, component_count: int, seed: int
) -> tuple[list[StreamModel], list[list[np.ndarray]]]:
    """Fit each stream's background model. Return them, and each class's supervectors ``(n_clips, length)`` by band."""
    detector = load_default_background().detector
    jobs = [(group, detector, channels, [seed, index]) for index, group in enumerate(corpus.by_speaker().values())]
    ubm_jobs = [jobs[index] for index in np.random.default_rng(seed).permutation(len(jobs))[: 2 * UBM_SPEAKER_COUNT]]
    speakers = [clips for clips in run_parallel(_draw_ubm_clips, ubm_jobs, "features") if clips]
    if len(speakers) < MIN_SPEAKER_COUNT:
        raise InputError(
            f"{corpus.name}: {len(speakers)} speakers have {MIN_SPEECH_S:g} s of speech; "
            f"the minimum is {MIN_SPEAKER_COUNT}"
        )
    clips = [clip for speaker in speakers[:UBM_SPEAKER_COUNT] for clip in speaker]
    frames = [
        [extract_stream_frames(clip[band], [band], CONFIG)[index] for clip in clips]
        for index, band in enumerate(Band(stream.band) for stream in CONFIG.streams)
    ]
    models = run_parallel(_fit_stream_model, [(parts, component_count, seed) for parts in frames], "mixtures")
    results = run_parallel(_extract_classes, [(*job, models) for job in jobs], "supervectors")
    return models, [bands for classes in results for bands in classes]


def _load_speech(group: Sequence[Recording], detector: VoiceDetector, max_duration_s: float) -> Sound | None:
    """Join about `max_duration_s` of `group` and remove the pauses. Return None if under `MIN_SPEECH_S` remains."""
    parts, duration_s = [], 0.0
    for recording in group:
        if duration_s < max_duration_s - CLIP_INTERVAL_S:
            sound = recording.load(max_duration_s - duration_s)
            parts.append(sound.samples / (sound.samples.std() or 1))
            duration_s += sound.duration_s
    sound = Sound(np.concatenate(parts))
    mel_power = compute_mel_power(sound.samples)
    speech = next(
        extract_speech_segments(sound, mel_power, detector.detect_speech(mel_power), 2 * max_duration_s), None
    )
    return Sound(speech.samples) if speech and speech.speech_s >= MIN_SPEECH_S else None


def _build_segment(samples: np.ndarray) -> SpeechSegment:
    frame_count = len(samples) // HOP_LENGTH
    return SpeechSegment(samples[: frame_count * HOP_LENGTH], np.empty((frame_count, 0)), np.ones(frame_count, bool))


def _iterate_clips(
    speech: Sound, count: int, channels: RecordedChannels, rng: np.random.Generator
) -> Iterator[dict[Band, SpeechSegment]]:
    """Yield `count` evenly spaced clips of `speech` through random channels, with a version for each band."""
    for position in np.linspace(0, 1, count):
        duration_s = rng.uniform(*CLIP_RANGE_S)
        start_s = position * (speech.duration_s - duration_s)
        clip = speech.cut(start_s, start_s + duration_s)
        if channels.room_paths and rng.random() < ROOM_PROBABILITY:
            clip = channels.apply_room(clip, rng)
        if channels.noise_paths and rng.random() < RECORDED_NOISE_PROBABILITY:
            clip = channels.add_noise(clip, rng.uniform(*SNR_RANGE_DB), rng)
        if rng.random() < COLORED_NOISE_PROBABILITY:
            clip = add_colored_noise(clip, rng.uniform(*SNR_RANGE_DB), rng)
        wide = apply_random_microphone(clip, rng).samples
        narrow = apply_gsm_codec(quantize_clip(wide)).astype(np.float32) if rng.random() < GSM_PROBABILITY else wide
        yield {Band.WIDE: _build_segment(wide), Band.NARROW: _build_segment(narrow)}


def _draw_ubm_clips(
    group: Sequence[Recording], detector: VoiceDetector, channels: RecordedChannels, seed: list[int]
) -> list[dict[Band, SpeechSegment]]:
    speech = _load_speech(group, detector, UBM_SPEAKER_S) or _load_speech(group, detector, MAX_SPEAKER_S)
    return list(_iterate_clips(speech, UBM_CLIP_COUNT, channels, np.random.default_rng(seed))) if speech else []


def _fit_stream_model(parts: list[np.ndarray], component_count: int, seed: int) -> StreamModel:
    mixture = GMM(component_count, max_iter=20, variance_floor=0.02, random_state=seed).fit(np.vstack(parts)[::2])
    coarse = np.vstack([frames[:, :CLASS_FEATURE_COUNT] - frames[:, :CLASS_FEATURE_COUNT].mean(0) for frames in parts])
    broad = GMM(CLASS_COUNT, random_state=seed).fit(coarse[::5])
    classes = CLASS_POSTERIOR_SCALE * gaussians.compute_coefficients(*broad.mixture_[:3]).astype(np.float32)
    counts, scatter = (np.sum(x, axis=0) for x in zip(*(compute_class_scatter(frames, classes) for frames in parts)))
    whitening = np.linalg.inv(np.linalg.cholesky(scatter / counts[..., None] + 1e-4 * np.eye(scatter.shape[1])))
    coefficients = gaussians.compute_coefficients(*mixture.mixture_[:3])
    return StreamModel(coefficients.astype(np.float32), classes, whitening.astype(np.float32))


def _extract_classes(
    group: Sequence[Recording],
    detector: VoiceDetector,
    channels: RecordedChannels,
    seed: list[int],
    models: list[StreamModel],
) -> list[list[np.ndarray]]:
    if not (speech := _load_speech(group, detector, MAX_SPEAKER_S)):
        return []
    rng, classes = np.random.default_rng(seed), []
    count = int(np.clip(speech.duration_s / CLIP_INTERVAL_S, MIN_CLIP_COUNT, MAX_CLIP_COUNT))
    for speed in (1, *EXTRA_SPEEDS) if speech.duration_s >= MIN_PERTURBED_SPEECH_S else (1,):
        clips = list(_iterate_clips(perturb_speed(speech, speed), count, channels, rng))
        rows = [[extract_supervectors(clip[band], [band], models, CONFIG)[band] for clip in clips] for band in BANDS]
        classes.append([np.array(band_rows) for band_rows in rows])
    return classes


def fit_projection(classes: Sequence[np.ndarray], dimension: int, seed: int = 0) -> Arrays:
    """Fit regularized LDA: damp the main within-class directions, then keep the main directions of the class means.

    Parameters
    ----------
    classes : sequence of ndarray of shape (n_clips, length)
    dimension : int
    seed : int

    Returns
    -------
    arrays : dict
        The fields of `SupervectorProjection`.
    """
    means, sizes = np.array([rows.mean(0) for rows in classes]), np.array([len(rows) for rows in classes], np.float32)
    center, nuisance = sizes @ means / sizes.sum(), _fit_nuisance(classes, seed)
    weighted_means = attenuate_nuisance(means - center, *nuisance) * np.sqrt(sizes)[:, None]
    matrix = attenuate_nuisance(randomized_svd(weighted_means, dimension, n_iter=4, random_state=seed)[2], *nuisance)
    scale = (np.abs(matrix).max(1) / 127).astype(np.float32)
    projection = np.rint(matrix / scale[:, None]).astype(np.int8)
    directions, damping = (array[:STORED_NUISANCE_COUNT] for array in nuisance)
    return {
        "projection": projection,
        "scale": scale,
        "offset": (-scale * (projection @ center)).astype(np.float32),
        "center": center,
        "nuisance": quantize_directions(directions),
        "damping": damping,
    }


def _fit_nuisance(classes: Sequence[np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the main within-class directions, and the fraction to remove along each."""
    deviations = np.vstack([rows - rows.mean(0) for rows in classes])
    _, singular_values, directions = randomized_svd(deviations, NUISANCE_COUNT, n_iter=1, random_state=seed)
    mean_energy = np.einsum("ij,ij->", deviations, deviations) / deviations.shape[1]
    return directions, 1 - 1 / np.sqrt(1 + NUISANCE_DAMPING * singular_values**2 / mean_energy)
