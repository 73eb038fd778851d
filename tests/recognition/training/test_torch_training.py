from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.stats import zscore

from speakerlab import InputError, workers
from speakerlab.features.log_mel import compute_mel_power, get_mel_weights, get_window
from speakerlab.features.voice_detector import VoiceDetector
from speakerlab.models.network import EmbeddingNetwork
from speakerlab.recognition.serialization import load_default_background
from speakerlab.recognition.training import data
from speakerlab.recognition.training.config import NetworkConfig, TrainingConfig, infer_network_settings
from speakerlab.recognition.training.loading import load_training_data
lazy from speakerlab.recognition.training import (
    batches,
    detector,
    loop,
    modules,
    muon,
    network,
    spectral_batches,
    warm_start,
)

torch = pytest.importorskip("torch")

CONFIG = NetworkConfig(architecture="tiny", step_count=4, batch_size=8, crop_frame_counts=(32, 48))


@pytest.fixture(scope="module", autouse=True)
def limit_resources():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    # Module fixtures need the tests' BLAS thread count, since it determines the rounding.
    with workers(), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(data, "SYNTHETIC_CLIP_COUNT", 8)
        monkeypatch.setattr(network, "WHITENING_BATCH_COUNT", 2)
        monkeypatch.setattr(spectral_batches, "NOISE_BLOCK_COUNT", 1)
        yield
    torch.set_num_threads(thread_count)


@pytest.fixture(scope="module")
def training_data(four, limit_resources):
    return load_training_data(four)


@pytest.fixture(scope="module")
def trained_network(training_data, tmp_path_factory):
    checkpoint_path = tmp_path_factory.mktemp("network") / "checkpoint"
    return network.train_network(training_data, CONFIG, checkpoint_path, device_name="cpu"), checkpoint_path


def test_stereo_noise_with_different_channels_is_mixed(four, training_data, tmp_path, rng):
    gates = np.arange(32_000) // 8000 % 2
    stereo = rng.normal(0, 0.1, (32_000, 2)) * np.c_[gates, 1 - gates]
    soundfile.write(tmp_path / "panned.wav", stereo, 16_000)
    noise = load_training_data(four, [tmp_path]).noise
    assert len(noise.lengths) == len(training_data.noise.lengths) + 1
    assert abs(np.corrcoef(noise.samples[0, :32_000], stereo.mean(1))[0, 1]) > 0.99


def test_torch_features_match_numpy(speech):
    spectra = batches.compute_power_spectra(torch.tensor(speech[None, :16_000]), torch.tensor(get_window()))
    np.testing.assert_allclose(spectra[0].numpy() @ get_mel_weights(), compute_mel_power(speech[:16_000]), rtol=5e-3)


@pytest.mark.parametrize("is_spectral", [False, True])
def test_labels_give_the_speaker_and_speed_of_each_crop(training_data, monkeypatch, is_spectral):
    monkeypatch.setattr(batches, "NOISE_PROBABILITY", 0)
    monkeypatch.setattr(batches, "SPEECH_EQUALIZER_DB", 0)
    frequencies_hz = np.array([500, 1400])
    tones = [data.quantize_clip(np.sin(2 * np.pi * hz * np.arange(32_000) / 16_000)) for hz in frequencies_hz]
    tone_data = replace(training_data, speech=data.build_speech_set(tones))
    generator_class = spectral_batches.SpectralBatchGenerator if is_spectral else batches.BatchGenerator
    generator = generator_class(tone_data, replace(CONFIG, batch_size=32), torch.device("cpu"))
    mel_power, _, labels = generator.draw_speaker_batch(0, pitch_shift_fraction=0)
    speakers, speeds = np.divmod(labels.numpy(), 8)
    assert len(set(speakers)) == 2
    assert len(set(speeds)) > 4
    expected_hz = frequencies_hz[speakers] * np.array(CONFIG.speed_numerators)[speeds] / 16
    expected_bands = get_mel_weights()[np.round(expected_hz / 31.25).astype(int)].argmax(axis=1)
    np.testing.assert_allclose(mel_power.mean(1).argmax(1), expected_bands, atol=1)


@pytest.mark.parametrize("is_spectral", [False, True])
def test_only_narrow_band_examples_read_the_coded_speech(training_data, monkeypatch, is_spectral):
    monkeypatch.setattr(batches, "NOISE_PROBABILITY", 0)
    monkeypatch.setattr(batches, "SPEECH_EQUALIZER_DB", 0)
    monkeypatch.setattr(batches, "NARROW_PROBABILITY", 0.6)
    tones = [data.quantize_clip(np.sin(2 * np.pi * hz * np.arange(32_000) / 16_000)) for hz in (500, 2000)]
    speech = data.ClipSet(np.array(tones), np.array([16_000, 16_000]), np.ones(2))
    generator_class = spectral_batches.SpectralBatchGenerator if is_spectral else batches.BatchGenerator
    generator = generator_class(
        replace(training_data, speech=speech), replace(CONFIG, batch_size=128), torch.device("cpu")
    )
    mel_power, is_narrow, _ = generator.draw_speaker_batch(0, pitch_shift_fraction=0)
    is_coded = mel_power.mean(1).argmax(1) > get_mel_weights()[round(1000 / 31.25)].argmax()
    assert is_narrow[is_coded].all()
    assert 0 < is_coded.sum() < is_narrow.sum()


def test_imported_network_gives_the_standardized_embeddings_in_both_modes(speech):
    arrays = load_default_background().get_arrays("network")
    module = modules.EmbeddingModule(NetworkConfig(**infer_network_settings(arrays)), class_count=2)
    mel_power = compute_mel_power(speech)[:240].reshape(6, 40, -1)
    features = module.normalize_features(torch.tensor(mel_power), torch.zeros(6, dtype=torch.bool))
    warm_start.import_arrays(module, arrays, features)
    expected = zscore([EmbeddingNetwork(arrays).embed(example) for example in mel_power])
    for is_training in (False, True):
        with torch.no_grad():
            np.testing.assert_allclose(module.train(is_training)(features), expected, atol=0.01)


def test_initial_class_centers_classify_their_speakers(training_data):
    arrays = load_default_background().get_arrays("network")
    config = NetworkConfig(**infer_network_settings(arrays), batch_size=64, speed_numerators=(16,))
    generator = batches.BatchGenerator(training_data, config, torch.device("cpu"))
    module = modules.EmbeddingModule(config, generator.class_count)
    warm_start.initialize_module(module, arrays, generator)
    mel_power, is_narrow, labels = generator.draw_speaker_batch(1, pitch_shift_fraction=0)
    with torch.no_grad():
        logits = module(module.normalize_features(mel_power, is_narrow)) @ module.class_centers.T
    assert (logits.argmax(1) == labels).float().mean() > 0.9


def test_margin_loss_matches_its_formula():
    angles = torch.tensor([0.3, 1.0, 2.0])
    centers = 5 * torch.stack([angles.cos(), angles.sin()], 1)
    with torch.no_grad():  # which turns off mixed precision
        loss = network.compute_margin_loss(torch.tensor([[1.0, 0.0]]), centers, torch.tensor([1]), margin=0.2, scale=3)
    exponentials = np.exp(3 * np.cos([0.3, 1.2, 2.0]))
    assert loss.item() == pytest.approx(-np.log(exponentials[1] / exponentials.sum()), rel=1e-5)


def test_shared_channel_similarity_is_the_mean_cosine_within_groups():
    embeddings = torch.eye(4)[[0, 0, 0, 1, 0, 1, 2, 3]]
    assert network.compute_shared_channel_similarity(embeddings).item() == pytest.approx(3 / 12)


def test_orthogonalization_keeps_the_singular_vectors_and_equalizes_the_singular_values(rng):
    left, _, right = np.linalg.svd(rng.normal(size=(12, 5)), full_matrices=False)
    result = muon.orthogonalize_matrix(torch.tensor(left * [50, 20, 5, 2, 1] @ right)).float().numpy()
    np.testing.assert_allclose(left.T @ result @ right.T, np.eye(5), atol=0.35)


def test_whitening_without_regularization_gives_unit_covariance(rng, monkeypatch):
    monkeypatch.setattr(network, "WHITENING_REGULARIZATION", 0)
    embeddings = torch.tensor(rng.normal(3, 1, (200, 4)) @ rng.normal(size=(4, 4)), dtype=torch.float32)
    mean, projection = network.compute_whitening(embeddings)
    whitened = (embeddings - mean) @ projection
    np.testing.assert_allclose(whitened.T @ whitened / 199, np.eye(4), atol=1e-3)


def test_only_short_gaps_are_closed():
    labels = torch.tensor([[1] * 3 + [0] * 14 + [1] * 3 + [0] * 15 + [1]])
    assert detector.close_gaps(labels)[0].tolist() == [1] * 20 + [0] * 15 + [1]


@pytest.mark.parametrize("band", ["wide", "narrow"])
def test_exported_network_matches_torch(trained_network, speech, band):
    module, mel_power = network.load_embedding_module(trained_network[1]), compute_mel_power(speech[:20_000])
    mean, projection = torch.linspace(-1, 1, 192), torch.eye(192) + 2 * torch.eye(192).roll(1, 0)
    arrays = module.export_arrays(mean, projection)
    features = module.normalize_features(torch.tensor(mel_power[None]), torch.tensor([band == "narrow"]))
    with torch.no_grad():
        expected = ((module(features)[0] - mean) @ projection).numpy()
    np.testing.assert_allclose(EmbeddingNetwork(arrays).embed(mel_power, band), expected, atol=0.01 * expected.std())


def test_detector_learns_and_its_export_matches_torch(training_data, speech, tmp_path):
    config = TrainingConfig(step_count=60, batch_size=16, crop_frame_counts=(48,))
    exported = VoiceDetector(detector.train_detector(training_data, config, tmp_path / "checkpoint", "cpu"))
    module, mel_power = modules.DetectorModule().eval(), compute_mel_power(speech)
    module.load_state_dict(loop.load_checkpoint(tmp_path / "checkpoint")["average"])
    probabilities = exported.predict_probabilities(mel_power)
    with torch.no_grad():
        np.testing.assert_allclose(probabilities[::4], module(torch.tensor(mel_power[None]))[0].sigmoid(), atol=0.01)
    generator = batches.BatchGenerator(training_data, replace(config, batch_size=64, seed=1), torch.device("cpu"))
    examples, is_speech = (tensor.numpy() for tensor in generator.draw_detector_batch(0))
    probabilities = np.array([exported.predict_probabilities(example) for example in examples])
    assert probabilities[is_speech].mean() > probabilities[~is_speech].mean() + 0.2


def test_resumed_training_equals_uninterrupted_training(training_data, trained_network, tmp_path, monkeypatch):
    def interrupt_training(step, loss):
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL", 3)
    arguments, steps = (training_data, CONFIG, tmp_path / "checkpoint", None, "cpu"), []
    with pytest.raises(KeyboardInterrupt):
        network.train_network(*arguments, interrupt_training)
    resumed = network.train_network(*arguments, lambda step, loss: steps.append(step))
    assert steps == [4]
    np.testing.assert_equal(resumed, trained_network[0])


def test_a_checkpoint_of_other_settings_or_data_is_refused(training_data, trained_network, tmp_path):
    with pytest.raises(InputError, match="another seed"):
        network.train_network(training_data, replace(CONFIG, seed=1), trained_network[1])
    with pytest.raises(InputError, match="another data"):
        network.train_network(replace(training_data, rooms=-training_data.rooms), CONFIG, trained_network[1])
    (tmp_path / "checkpoint").write_text("text")
    with pytest.raises(InputError, match="not a readable training checkpoint"):
        network.train_network(training_data, CONFIG, tmp_path / "checkpoint")


def test_commands_write_weights_that_numpy_loads(cli, folder, tmp_path):
    options = [folder("a", "b"), "--steps", 1, "--batch-size", 4, "--device", "cpu"]
    spectral_options = ["--architecture", "tiny", "--spectral-augmentation", "--crops", 40, 50, "--mean-removal", 0.3]
    assert cli("train-network", "teacher.npz", *options, *spectral_options)[0] == 0
    assert cli("train-network", "student.npz", *options, "--teacher", "teacher.npz.checkpoint")[0] == 0
    assert cli("train-detector", "detector.npz", *options)[0] == 0
    tuning_options = [*options, "--initial", "teacher.npz", "--learning-rate", 1e-4]
    assert cli("train-network", "tuned.npz", *tuning_options, "--mean-removal", 0.3)[0] == 0
    assert np.load("tuned.npz")["output/weight"].shape == np.load("teacher.npz")["output/weight"].shape
    (tmp_path / "tuned.npz").unlink()
    with np.load("teacher.npz") as teacher, np.load("student.npz") as student, np.load("detector.npz") as arrays:
        assert EmbeddingNetwork(student).dimension == 192
        assert len(teacher["output/weight"]) < len(student["output/weight"])
        assert VoiceDetector(arrays).detect_speech(np.ones((9, 80), np.float32)).shape == (9,)
    for arguments, message in [
        (["student.npz", *options], "already exists"),
        (["new.npz", *options, "--batch-size", 5], "batch_size"),
        (["new.npz", *options, "--crops", 100, 3], "crop_frame_counts"),
        (["tuned.npz", *tuning_options, "--initial", "default"], "another mean_removal, initial network"),
        (["new.npz", *tuning_options, "--architecture", "small"], "the --initial network has tiny"),
        (["new.npz", *tuning_options, "--mean-removal", 0.4], "the --initial network has 0.3"),
        (["new.npz", *options, "--initial", "detector.npz"], "input/narrow_mask"),
        (["new.npz", *options, "--learning-rate", "nan"], "learning_rate"),
        (["new.npz", *options, "--pitch-shift", 2], "pitch_shift_fraction"),
        (["new.npz", *options, "--mean-removal", 2], "mean_removal"),
        (["new.npz", *options, "--architecture", "medium"], "architecture"),
        (["new.npz", *options, "--noise", tmp_path / "absent"], "not a directory with audio"),
        (["new.npz", *options, "--teacher", "detector.npz.checkpoint"], "not a checkpoint of an embedding network"),
    ]:
        status, _, error = cli("train-network", *arguments)
        assert status != 0
        assert message in error
