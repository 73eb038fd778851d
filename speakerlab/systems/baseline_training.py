"""Training a `BaselineBackground` on speakers who are never enrolled or tested."""

from typing import NamedTuple

import numpy as np

from speakerlab._utils.errors import InputError
from speakerlab._utils.parallel import run_parallel
from speakerlab.audio.augmentation import RecordedChannels, apply_random_microphone
from speakerlab.audio.sound import Sound
from speakerlab.corpora.corpus import Corpus, Recording
from speakerlab.features.spectrum import convert_to_db
from speakerlab.models.ivector import IVectorExtractor, collect_statistics, fit_total_variability
from speakerlab.models.mixture import GGMM, GMM
from speakerlab.models.plda import fit_plda
from speakerlab.models.waveform_basis import subsample_frames
from speakerlab.recognition.embedding import normalize_length
from speakerlab.systems.baseline_background import DIGEST_LENGTH, LONG_TERM_SPECTRUM, MFCC, BaselineBackground

MAX_RECORDINGS_PER_SPEAKER = 16
EXCERPT_S = 8.0  # read from each recording; its halves are about as long as a test
MIN_SEQUENCE_FRAMES = 50
MAX_UBM_FRAMES = 100_000
UBM_SIZE, SMALL_UBM_SIZE, IVECTOR_RANK = 256, 64, 150
PLDA_SHRINKAGE = 0.3
AUGMENTATION_WEIGHT = 0.25  # of the covariance that augmentation causes, relative to that between recordings
SESSION_RANK = 40


class Excerpt(NamedTuple):
    """One recording's `MFCC` sequences, and its long-term spectrum in dB without and with augmentation."""

    speaker: str
    sequences: list[np.ndarray]
    spectrum_db: np.ndarray
    augmented_spectrum_db: np.ndarray


def train_baseline_background(
    corpus: Corpus, channels: RecordedChannels, seed: int = 0, rank: int = IVECTOR_RANK
) -> BaselineBackground:
    """Train on up to `MAX_RECORDINGS_PER_SPEAKER` evenly spaced recordings of each speaker.

    Parameters
    ----------
    corpus : Corpus
        Should have several sessions per speaker.
    channels : RecordedChannels
        Augments a copy of each recording, together with a simulated microphone.
    seed : int
    rank : int
        The dimension of the i-vectors.
    """
    groups = [
        [group[index] for index in subsample_frames(np.arange(len(group)), MAX_RECORDINGS_PER_SPEAKER)]
        for group in corpus.by_speaker().values()
    ]
    if (repeat_count := sum(len(group) - 1 for group in groups)) < rank or len(groups) < 2:
        raise InputError(
            f"{corpus.name} has {len(groups)} speakers and {repeat_count} recordings beyond each speaker's first; "
            f"the minimum is 2 and {rank}"
        )
    jobs = [(group, channels, (seed, index)) for index, group in enumerate(groups)]
    speakers = [excerpts for excerpts in run_parallel(_extract_excerpts, jobs, "features") if excerpts]
    if all(len(excerpts) < 2 for excerpts in speakers):
        raise InputError(f"{corpus.name}: no speaker has two recordings with {MIN_SEQUENCE_FRAMES} frames of speech")
    labels, sequences = zip(*((e.speaker, frames) for group in speakers for e in group for frames in e.sequences))
    frames = subsample_frames(np.concatenate(sequences), MAX_UBM_FRAMES)

    large, small = (GMM(k, max_iter=25, random_state=seed).fit(frames).mixture_ for k in (UBM_SIZE, SMALL_UBM_SIZE))
    generalized = GGMM(SMALL_UBM_SIZE, start=small, max_iter=8).fit(frames).mixture_
    ubms = {f"diag-{UBM_SIZE}": large, f"diag-{SMALL_UBM_SIZE}": small, f"generalized-{SMALL_UBM_SIZE}": generalized}
    loadings = fit_total_variability(*collect_statistics(small, list(sequences)), rank, seed=seed)
    extractor = IVectorExtractor(small, loadings)
    plda = fit_plda(normalize_length(extractor.extract(list(sequences))), labels, PLDA_SHRINKAGE)
    digests = frozenset(recording.compute_digest()[:DIGEST_LENGTH] for group in groups for recording in group)
    return BaselineBackground(ubms, extractor, plda, estimate_session_offsets(speakers), digests)


def _extract_excerpts(recordings: list[Recording], channels: RecordedChannels, seed: tuple[int, int]) -> list[Excerpt]:
    rng, excerpts = np.random.default_rng(seed), []
    for recording in recordings:
        sound = recording.load(EXCERPT_S)
        if LONG_TERM_SPECTRUM.is_speech(sound).sum() < MIN_SEQUENCE_FRAMES:
            continue
        augmented, middle_s = _augment_sound(sound, channels, rng), sound.duration_s / 2
        halves = sound.cut(0, middle_s), sound.cut(middle_s, EXCERPT_S), augmented.cut(middle_s / 2, 1.5 * middle_s)
        sequences = [frames for frames in map(MFCC, halves) if len(frames) >= MIN_SEQUENCE_FRAMES]
        excerpts.append(Excerpt(recording.speaker, sequences, *map(_compute_long_term_spectrum, (sound, augmented))))
    return excerpts


def _augment_sound(sound: Sound, channels: RecordedChannels, rng: np.random.Generator) -> Sound:
    if channels.room_paths and rng.random() < 0.5:
        sound = channels.apply_room(sound, rng)
    if channels.noise_paths and rng.random() < 0.6:
        sound = channels.add_noise(sound, rng.uniform(10, 30), rng)
    return apply_random_microphone(sound, rng, ripple_db=2.0)


def _compute_long_term_spectrum(sound: Sound) -> np.ndarray:
    """Return the mean level of each band over the speech frames, in dB relative to the mean over the bands."""
    levels_db = convert_to_db(LONG_TERM_SPECTRUM.band_power(sound))[LONG_TERM_SPECTRUM.is_speech(sound)].mean(0)
    return levels_db - levels_db.mean()


def estimate_session_offsets(speakers: list[list[Excerpt]]) -> np.ndarray:
    """Return a square root, (SESSION_RANK, n_bands), of the within-speaker covariance of long-term spectra."""
    spectra = [np.array([excerpt.spectrum_db for excerpt in excerpts]) for excerpts in speakers]
    deviations = np.concatenate([rows - rows.mean(0) for rows in spectra])
    changes = np.array([e.augmented_spectrum_db - e.spectrum_db for excerpts in speakers for e in excerpts])
    covariance = deviations.T @ deviations / (len(deviations) - len(speakers))
    covariance += AUGMENTATION_WEIGHT * changes.T @ changes / len(changes)
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(np.maximum(variances, 0))).T[-SESSION_RANK:]
