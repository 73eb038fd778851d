"""Reading a corpus and directories of noise and impulse responses into `TrainingData`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from speakerlab._utils.errors import InputError
from speakerlab.audio.decoding import load_audio
from speakerlab.corpora.corpus import Corpus, Recording
from speakerlab.corpora.file_tree import AUDIO_SUFFIXES
from speakerlab.recognition.training.data import (
    MICROPHONE_RESPONSE_LENGTH,
    ROOM_RESPONSE_LENGTH,
    TrainingData,
    build_noise_set,
    build_speech_set,
    quantize_clip,
    stack_responses,
    trim_pauses,
)


def load_training_data(
    corpus: Corpus,
    noise_directories: Sequence[Path] = (),
    room_directory: Path | None = None,
    microphone_directory: Path | None = None,
    seed: int = 0,
    trim: bool = True,
) -> TrainingData:
    """Decode all training audio into memory, which takes 230 MB for each hour of speech.

    Parameters
    ----------
    corpus : Corpus
        Every recording is used, whatever its role.
    noise_directories : sequence of Path
        Audio without speech. Each directory is drawn equally often.
    room_directory, microphone_directory : Path, optional
        Impulse responses.
    seed : int
        Of the synthetic noise.
    trim : bool
        Whether to remove the pauses from the speech.

    Raises
    ------
    InputError
        If a file cannot be decoded, a directory has no audio, or fewer than two speakers have enough speech.
    """
    categories = [_load_directory(directory) for directory in noise_directories]
    rooms = stack_responses(_load_directory(room_directory), ROOM_RESPONSE_LENGTH)
    microphones = stack_responses(_load_directory(microphone_directory), MICROPHONE_RESPONSE_LENGTH)

    def load_speaker(recordings: Sequence[Recording]) -> np.ndarray:
        clips = (recording.load().samples for recording in recordings)
        speech = np.concatenate([trim_pauses(clip) if trim else clip for clip in clips])
        return quantize_clip(speech) if speech.any() else np.zeros(0, np.int16)

    with ThreadPoolExecutor() as executor:
        speech = build_speech_set(list(executor.map(load_speaker, corpus.by_speaker().values())))
    return TrainingData(speech, build_noise_set(categories, seed), rooms, microphones)


def _load_directory(directory: Path | None) -> list[np.ndarray]:
    """Decode the audio files under `directory`, in the order of their paths. They have no speaker to separate."""
    if directory is None:
        return []
    paths = sorted(path for path in directory.rglob("[!.]*") if path.suffix.lower() in AUDIO_SUFFIXES)
    if not paths:
        raise InputError(f"{directory}: not a directory with audio files")
    return [load_audio(path, channel="mix").samples for path in paths]
