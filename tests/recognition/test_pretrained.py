"""These tests run sherpa-onnx on a tiny synthetic network, so they need no download."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import pytest

from speakerlab import InputError, SpeakerRecognizer
from speakerlab.models.network import EmbeddingNetwork
from speakerlab.recognition import pretrained, serialization
from speakerlab.recognition.embedding import normalize_length
from speakerlab.recognition.neural import STORED_NETWORK_WEIGHT
from speakerlab.recognition.training import background as training
from speakerlab.recognition.training.background import create_extractor, train_background

NETWORK = """<ir_version: 8, opset_import: ["" : 13],
    metadata_props: ["framework": "3d-speaker", "sample_rate": "16000",
    "output_dim": "32", "normalize_samples": "1", "feature_normalize_type": "global-mean", "language": "none"]>
network (float[N, T, 80] x) => (float[N, 32] embedding) {
    projected = MatMul(x, weights)
    squared = Mul(projected, projected)
    variance = ReduceMean<axes = [1], keepdims = 0>(squared)
    embedding = Log(variance)
}"""


def write_network(path, seed):
    network, weights = onnx.parser.parse_model(NETWORK), np.random.default_rng(seed).normal(0, 0.01, (80, 32))
    network.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), "weights"))
    onnx.save(network, path)
    return path


@pytest.fixture(scope="module")
def calibrated(sample, four, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pretrained")
    others = sample.filter_recordings(lambda r: r.speaker not in four.speakers and r.path.name.startswith("sa"))
    network_path = write_network(directory / "network.onnx", 0)
    SpeakerRecognizer(background=train_background(others, network_path)).save(directory / "background.model")
    return network_path, directory / "background.model"


def test_a_model_refers_to_its_network_and_refuses_any_other(calibrated, four, cli):
    network_path, background_path = calibrated
    Path("copy.onnx").write_bytes(network_path.read_bytes())
    paths = [recording.path for recording in four.recordings[:3]]
    assert (
        cli("enroll", "m", "--speaker", "a", *paths, "--background", background_path, "--embedding", "copy.onnx")[0]
        == 0
    )
    expected = cli("identify", "m", paths[0])
    assert (expected[0], Path("m").stat().st_size < 1e6) == (0, True)
    write_network("copy.onnx", 1)
    pretrained._open_extractor.cache_clear()
    for options, cause in [((), "not the network"), (("--embedding", "copy.onnx"), "another network")]:
        status, _, error = cli("identify", "m", paths[0], *options)
        assert (status, error.count(cause)) == (1, 1)
    assert cli("list", "m")[0] == 0
    assert cli("identify", "m", paths[0], "--embedding", network_path) == expected


def test_the_named_network_is_downloaded_by_revision_and_checked(calibrated, monkeypatch):
    network_path, background_path = calibrated
    requests = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda **request: requests.append(request) or network_path)
    monkeypatch.setattr(serialization, "CAMPPLUS_BACKGROUND_PATH", background_path)
    with pytest.raises(InputError, match="expected SHA-256 aa3cfc"):
        SpeakerRecognizer(embedding="campplus")
    monkeypatch.setattr(pretrained, "CAMPPLUS_SHA256", hashlib.sha256(network_path.read_bytes()).hexdigest())
    SpeakerRecognizer(embedding="campplus").save("named.model")
    assert SpeakerRecognizer.load("named.model").background.pretrained.source == "campplus"
    assert requests[0] == pretrained.CAMPPLUS_SOURCE


def test_a_network_is_fused_with_a_pretrained_one_and_inherited(calibrated, four, monkeypatch):
    network_path, background_path = calibrated
    sound, default = four.recordings[0].load(), serialization.load_default_background()
    fused = create_extractor(network_path, {"network": default.get_arrays("network")})[0]
    vector, pretrained_vector, default_vector = (
        background.extract_embedding(sound).sums["wide"]
        for background in (fused, serialization.read_model(background_path).background, default)
    )
    expected = np.r_[
        normalize_length(pretrained_vector[:32]), STORED_NETWORK_WEIGHT * normalize_length(default_vector[:192])
    ]
    np.testing.assert_allclose(normalize_length(vector[:-16]), normalize_length(expected), atol=1e-5)

    with pytest.raises(InputError, match="the network has no array"):
        create_extractor(network_path, {"network": {}})

    monkeypatch.setattr(training, "load_network_background", lambda _: fused)
    derived_extractor = create_extractor(network_path, {})[0]
    np.testing.assert_array_equal(derived_extractor.extract_embedding(sound).sums["wide"], vector)


def test_the_shipped_calibration_fits_campplus_fused_with_the_default_network():
    shipped = serialization.read_model(serialization.CAMPPLUS_BACKGROUND_PATH).background
    arrays = shipped.get_arrays("network")
    dimension = len(arrays.pop("fingerprint")) + EmbeddingNetwork(arrays).dimension
    np.testing.assert_equal(arrays, serialization.load_default_background().get_arrays("network"))
    assert [len(scorer.cohort.center) for scorer in shipped.scorers.values()] == [dimension] * 2


def test_unusable_networks_are_refused_with_the_cause(calibrated, model):
    Path("text.onnx").write_text("text")
    for source, cause in [("text.onnx", "not a speaker"), ("absent", "no such"), (calibrated[0], "train-background")]:
        with pytest.raises(InputError, match=cause):
            SpeakerRecognizer(embedding=source)
    with pytest.raises(InputError, match="another network"):
        SpeakerRecognizer.load(model, calibrated[0])
