from pathlib import Path

import numpy as np
import soundfile

from speakerlab import load_corpus
from speakerlab.audio.augmentation import RecordedChannels
from speakerlab.cli.training import load_weights
from speakerlab.recognition.embedding import BANDS, normalize_length, stack_embeddings
from speakerlab.recognition.scoring import split_embeddings
from speakerlab.recognition.serialization import load_default_background
from speakerlab.recognition.supervector.projection import SupervectorProjection
from speakerlab.recognition.training import supervector
from speakerlab.recognition.training.background import create_extractor
from speakerlab.recognition.training.supervector import fit_projection

LENGTH = 600


def test_both_projections_remove_a_planted_channel(rng):
    voice_basis, channel_basis = rng.normal(size=(8, LENGTH)), rng.normal(size=(5, LENGTH))

    def draw_speakers(speaker_count, clip_count):
        voices = rng.normal(size=(speaker_count, 1, 8)) @ voice_basis
        channels = 3 * rng.normal(size=(speaker_count, clip_count, 5)) @ channel_basis
        return normalize_length(voices + channels + rng.normal(size=channels.shape)).astype(np.float32)

    projection = SupervectorProjection(**fit_projection(list(draw_speakers(60, 10)), 8))
    enrollments, tests = draw_speakers(30, 2).swapaxes(0, 1)

    def compute_accuracy(transform):
        return np.mean((transform(tests) @ transform(enrollments).T).argmax(1) == np.arange(30))

    assert compute_accuracy(normalize_length) < 0.3
    assert compute_accuracy(projection.apply_lda) > 0.9
    assert compute_accuracy(projection.apply_nap) > 0.8


def test_a_trained_supervector_identifies_unseen_speakers(sample, four, folder, cli, monkeypatch):
    monkeypatch.setattr(supervector, "MAX_SPEAKER_S", 12.0)
    training_speakers = [speaker for speaker in sample.speakers if speaker not in four.speakers]
    rows = [f"{recording.path},{recording.speaker}\n" for recording in sample if recording.speaker in training_speakers]
    Path("train.csv").write_text("".join(["path,speaker\n", *rows]))
    assert cli("train-supervector", "supervector.npz", "train.csv")[0] == 0
    weights = {
        "network": load_default_background().get_arrays("network"),
        "supervector": load_weights(Path("supervector.npz")),
    }
    extractor = create_extractor(None, weights)[0]
    pairs = [[extractor.extract_embedding(r.load()) for r in group[:2]] for group in four.by_speaker().values()]
    for band in BANDS:
        projection = extractor.build_projection(band)
        enrollments, tests = (
            projection.apply_nap(split_embeddings(stack_embeddings(side, band)[0], projection)[1])
            for side in zip(*pairs)
        )
        assert (tests @ enrollments.T).argmax(1).tolist() == [0, 1, 2, 3]

    status, _, error = cli("train-supervector", "few.npz", folder("a", "b"))
    assert status == 1
    assert "have 4 s of speech; the minimum is 8" in error


def test_speech_after_a_long_pause_is_used(sample, monkeypatch):
    monkeypatch.setattr(supervector, "MIN_SPEAKER_COUNT", 2)
    for speaker, group in list(sample.by_speaker().items())[:2]:
        Path("voices", speaker).mkdir(parents=True)
        samples = np.concatenate([np.zeros(25 * 16_000), *(recording.load().samples for recording in group[:4])])
        soundfile.write(Path("voices", speaker, "call.wav"), samples, 16_000)
    _, classes = supervector.extract_training_supervectors(load_corpus("voices"), RecordedChannels(), 4, seed=0)
    assert len(classes) == 2
