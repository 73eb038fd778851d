"""Who speaks when: cluster the windows of a recording, smooth the turns, then identify each cluster."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from speakerlab._utils.parallel import run_parallel
from speakerlab.audio.sound import Sound
from speakerlab.corpora.rttm import UNKNOWN, Turn
from speakerlab.features.speech_segments import FRAME_RATE_HZ
from speakerlab.recognition.background import Background
from speakerlab.recognition.embedding import BANDS, MIN_SPEECH_S, Band, Embedding, stack_embeddings, sum_embeddings
from speakerlab.recognition.extraction import Audio, load_sound
from speakerlab.recognition.recognizer import SpeakerRecognizer

# Lengths are in frames of 10 ms.
WINDOW_FRAMES = 150
STEP_FRAMES = 25
MAX_PAUSE_FRAMES = 150  # a shorter pause belongs to the turns around it
MAX_BLOCK_S = 600.0  # clustering is quadratic, so longer recordings are clustered in blocks
MERGE_SCORE = -0.25  # clusters merge while the mean log-likelihood ratio between their windows is above this
MIN_CLUSTER_WINDOWS = 4
SWITCH_PENALTY = 6.0  # in log-likelihood ratio, for each change of speaker


class _Speech(NamedTuple):
    sound: Sound
    mel_power: np.ndarray
    is_speech: np.ndarray

    def embed(self, background: Background, start: int, stop: int, bands: tuple[Band, ...]) -> Embedding | None:
        """Embed the frames from `start` to `stop`: in `bands` or, if there are two, in those that the speech has."""
        if self.is_speech[start:stop].sum() < 2 * MIN_SPEECH_S * FRAME_RATE_HZ:
            return None
        sound = self.sound.cut(start / FRAME_RATE_HZ, stop / FRAME_RATE_HZ)
        return background.embed_speech(sound, self.mel_power[start:stop], self.is_speech[start:stop], bands, bands[-1:])


def diarize(recognizer: SpeakerRecognizer, recording: Audio, sample_rate_hz: float | None = None) -> list[Turn]:
    """Split a recording into turns of enrolled speakers and of "unknown" ones. Overlapping speech is not separated.

    Parameters
    ----------
    recognizer : SpeakerRecognizer
    recording : path, Sound or ndarray
    sample_rate_hz : float, optional
        The rate of an array.

    Returns
    -------
    turns : list of Turn
        In order of time. Long pauses and other sounds belong to no turn.
    """
    sound = load_sound(recording, sample_rate_hz, mix_channels=True)
    block_count = max(int(np.ceil(sound.duration_s / MAX_BLOCK_S)), 1)
    edges_s = np.linspace(0, sound.duration_s, block_count + 1).round(2).tolist()
    jobs = [(recognizer, sound.cut(start_s, stop_s), start_s) for start_s, stop_s in pairwise(edges_s)]
    turns: list[Turn] = []
    for turn in (turn for block in run_parallel(_diarize_block, jobs, "diarizing") for turn in block):
        if turns and turns[-1].speaker == turn.speaker and turn.start_s - turns[-1].stop_s < 1 / FRAME_RATE_HZ:
            turn = turn._replace(start_s=turns.pop().start_s)
        turns.append(turn)
    return turns


def _diarize_block(recognizer: SpeakerRecognizer, sound: Sound, offset_s: float) -> list[Turn]:
    background = recognizer.background
    speech = _Speech(sound, *background.detect_speech(sound))
    frame_labels = _label_frames(background, speech)
    edges = np.flatnonzero(np.diff(frame_labels, prepend=-2, append=-2)).tolist()
    spans = [(start, stop, frame_labels[start]) for start, stop in pairwise(edges) if frame_labels[start] >= 0]
    names = {}
    for cluster in {label for _, _, label in spans}:
        parts = [speech.embed(background, start, stop, BANDS) for start, stop, label in spans if label == cluster]
        embedding = sum_embeddings(filter(None, parts))
        if not embedding.is_wideband:
            embedding.sums.pop(Band.WIDE, None)
        names[cluster] = next(recognizer.identify_all([embedding])).speaker if embedding.sums else None
    return [
        Turn(offset_s + start / FRAME_RATE_HZ, offset_s + stop / FRAME_RATE_HZ, names[label] or UNKNOWN)
        for start, stop, label in spans
    ]


def _label_frames(background: Background, speech: _Speech) -> np.ndarray:
    """Return each frame's cluster, or -1 outside every turn."""
    frame_labels = np.full(len(speech.is_speech), -1)
    speech_frames, half = np.flatnonzero(speech.is_speech), WINDOW_FRAMES // 2
    centers = speech_frames[STEP_FRAMES // 2 :: STEP_FRAMES].tolist()
    jobs = [(background, max(center - half, 0), center + half, (Band.WIDE,)) for center in centers]
    windows = {center: embedding for center, job in zip(centers, jobs) if (embedding := speech.embed(*job))}
    if not windows:
        return frame_labels
    scores = background.scorers[Band.WIDE].score_pairs(*stack_embeddings(list(windows.values()), Band.WIDE))
    window_labels = _cluster_windows((scores + scores.T) / 2)
    centers = np.array(list(windows))
    frames = np.arange(speech_frames[0], speech_frames[-1] + 1)
    frame_labels[frames] = window_labels[np.searchsorted((centers[1:] + centers[:-1]) / 2, frames)]
    for index in np.flatnonzero(np.diff(speech_frames) > MAX_PAUSE_FRAMES):
        frame_labels[speech_frames[index] + 1 : speech_frames[index + 1]] = -1
    return frame_labels


def _cluster_windows(scores: np.ndarray) -> np.ndarray:
    """Label windows by average-linkage clustering of their pairwise `scores`, then by Viterbi resegmentation."""
    if len(scores) < 2:
        return np.zeros(len(scores), int)
    tree = linkage(squareform(scores.max() - scores, checks=False), "average")
    labels = fcluster(tree, scores.max() - MERGE_SCORE, "distance")
    clusters, sizes = np.unique(labels, return_counts=True)
    clusters = clusters[sizes >= min(MIN_CLUSTER_WINDOWS, int(sizes.max()))]
    return decode_viterbi(np.stack([scores[:, labels == c].mean(1) for c in clusters], 1), SWITCH_PENALTY)


def decode_viterbi(scores: np.ndarray, switch_penalty: float) -> np.ndarray:
    """Return the path ``(n_steps,)`` through `scores` ``(n_steps, n_states)`` with the highest total.

    Each change of state costs `switch_penalty`.
    """
    totals, predecessors = np.zeros(scores.shape[1]), np.empty(scores.shape, int)
    for step, row in enumerate(scores):
        switched = totals.max() - switch_penalty
        predecessors[step] = np.where(totals >= switched, np.arange(len(row)), totals.argmax())
        totals = np.maximum(totals, switched) + row
    path = [int(totals.argmax())]
    for row in predecessors[:0:-1]:
        path.append(row[path[-1]])
    return np.array(path[::-1])
