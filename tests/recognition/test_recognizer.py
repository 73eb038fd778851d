import subprocess
import sys

import numpy as np
import pytest

from speakerlab import InputError, Sound, SpeakerRecognizer, metrics
from speakerlab.audio.augmentation import apply_telephone_filter
from speakerlab.evaluation import Test
from speakerlab.features.log_mel import compute_mel_power
from speakerlab.models.network import EmbeddingNetwork
from speakerlab.recognition.embedding import BANDS, Band, normalize_length
from speakerlab.recognition.neural import NeuralBackground
from speakerlab.recognition.training.background import train_background
from speakerlab.studies import open_set
from speakerlab.studies.channels import run_shared_noise


def test_identify_and_verify_from_paths_and_arrays(recognizer, four):
    accepted_claims = []
    for recording in four.tests:
        verdict = recognizer.identify(recording.path)
        assert verdict.closest == recording.speaker
        assert verdict.score == pytest.approx(recognizer.identify(recording.load().samples, 16_000).score, abs=1e-3)
        accepted_claims += [name == recording.speaker for name in four.speakers if recognizer.verify(name, recording)]
    assert accepted_claims.count(True) >= 11
    assert accepted_claims.count(False) <= 1


def test_impostors_on_the_same_microphone_are_rejected(sample):
    recognizer, tests = SpeakerRecognizer(), sample.tests
    recognizer.enroll_corpus(sample)
    embeddings = open_set.embed_tests(recognizer, tests, Test())
    galleries = [gallery for size in (1, 4, 8) for gallery in open_set.split_galleries(recognizer.speakers, size)]
    table = open_set.count_outcomes(recognizer, tests, embeddings, galleries)
    assert table.accepted.max() <= 0.05
    assert table.missed.mean() < 0.15
    recognizer.stranger_share = 0.5
    lenient = open_set.count_outcomes(recognizer, tests, embeddings, galleries)
    assert lenient.strangers_accepted.sum() > 2 * table.strangers_accepted.sum()
    scores = open_set.score_embeddings(recognizer, embeddings)
    is_target = np.equal.outer([recording.speaker for recording in tests], recognizer.speakers)
    assert metrics.cllr(scores[is_target], scores[~is_target]) < 0.15


def test_impostors_in_the_same_noise_are_rejected(sample):
    trials = run_shared_noise(sample, [10])
    assert trials.accepted[~trials.target].mean() <= 0.05
    assert trials.accepted[trials.target].mean() > 0.5


def test_telephone_speech_is_compared_in_the_narrow_band(recognizer, four):
    sounds = [apply_telephone_filter(recording.load()) for recording in four.tests]
    assert all(list(recognizer.background.extract_embedding(sound).sums) == ["narrow"] for sound in sounds)
    assert [verdict.closest for verdict in recognizer.identify_all(sounds)] == [r.speaker for r in four.tests]


def test_the_network_reads_3_s_of_the_narrow_band_unless_that_is_the_only_band(recognizer, four):
    background = recognizer.background
    network = EmbeddingNetwork(background.get_arrays("network"))
    sound = Sound(np.concatenate([recording.load().samples for recording in four.recordings[:4]])).cut(0, 7)
    mel_power, is_speech = compute_mel_power(sound.samples), np.ones(700, bool)
    for bands, band, frames in (
        (BANDS, Band.WIDE, mel_power),
        (BANDS, Band.NARROW, mel_power[200:500]),
        ([Band.NARROW], Band.NARROW, mel_power),
    ):
        embedding = background.embed_speech(sound, mel_power, is_speech, bands, bands)
        assert embedding.seconds[band] == 7
        expected = 7 * normalize_length(network.embed(frames, band))
        np.testing.assert_allclose(embedding.sums[band][: network.dimension], expected, atol=1e-4)

    document = {key: value for key, value in background.document.items() if key != "second_band_frame_count"}
    uncropped = NeuralBackground(document, background.arrays).embed_speech(sound, mel_power, is_speech, BANDS, BANDS)
    np.testing.assert_allclose(uncropped.sums[Band.NARROW], embedding.sums[Band.NARROW], atol=1e-4)


def test_sounds_without_speech_get_no_name(recognizer, rng):
    time_s = np.arange(48_000) / 16_000
    signals = [0 * time_s, rng.normal(size=48_000), np.sin(2 * np.pi * 440 * time_s), time_s[:100], time_s[:0]]
    assert [verdict.status for verdict in recognizer.identify_all(list(map(Sound, signals)))] == ["no_speech"] * 5


def test_enrolling_in_steps_or_twice_equals_enrolling_once(four):
    paths = [recording.path for recording in four.recordings[:5]]
    once, in_steps = SpeakerRecognizer(), SpeakerRecognizer()
    once.enroll("a", paths[:4])
    in_steps.enroll("a", paths[:3])
    in_steps.enroll("a", [*paths[1:4], paths[3]])
    assert in_steps.identify(paths[4]).score == pytest.approx(once.identify(paths[4]).score, abs=1e-3)


def test_a_failed_enrollment_changes_nothing(recognizer, four):
    with pytest.raises(InputError, match=r"missing\.wav"):
        recognizer.enroll("new", [four.recordings[0].path, "missing.wav"])
    assert recognizer.speakers == four.speakers


def test_selecting_speakers_leaves_the_original_unchanged(recognizer, four):
    selection = recognizer.select_speakers(four.speakers[:2])
    selection.remove(four.speakers[0])
    assert (selection.speakers, recognizer.speakers) == (four.speakers[1:2], four.speakers)
    with pytest.raises(TypeError):
        recognizer.enrolled_speakers["new"] = None


def test_results_do_not_depend_on_the_job_count(model, four):
    command = [sys.executable, "-m", "speakerlab", "identify", model, *(r.path for r in four.tests), "--csv", "--jobs"]
    one, two = (subprocess.run([*command, jobs], capture_output=True, check=True) for jobs in "12")
    assert (one.stdout, one.stderr, one.stdout.count(b"\n")) == (two.stdout, two.stderr, 13)


def test_a_trained_background_recognizes_other_speakers(sample, four):
    others = sample.filter_recordings(lambda r: r.speaker not in four.speakers and r.path.name.startswith("si"))
    background = train_background(others)
    recognizer = SpeakerRecognizer(background=background)
    recognizer.enroll_corpus(four)
    assert [recognizer.identify(r.path).closest for r in four.tests] == [r.speaker for r in four.tests]
    assert background.training_digests == {recording.compute_digest() for recording in others}
    with pytest.raises(InputError, match="needs 8 speakers"):
        train_background(four.with_recordings(four.recordings[:2]))


def test_weights_of_another_kind_are_refused_as_a_supervector(four, recognizer):
    network = recognizer.background.get_arrays("network")
    with pytest.raises(InputError, match="not the weights of a supervector"):
        train_background(four, weights={"network": network, "supervector": network})
