import errno
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from speakerlab import InputError, SpeakerRecognizer
from speakerlab._utils import archive
from speakerlab._utils.archive import read_archive, write_archive
from speakerlab.recognition import extraction, serialization

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
reuse_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def test_a_stored_model_of_format_1_opens_whole_and_names_the_same_speakers(sample):
    recognizer = SpeakerRecognizer.load(DATA_DIRECTORY / "format-1.model")
    for name, scores in json.loads((DATA_DIRECTORY / "format-1.json").read_text()).items():
        path = next(r.path for r in sample if f"{r.speaker}/{r.path.name}" == name)
        verdict = recognizer.identify(path)
        assert verdict.closest == max(scores, key=scores.get)
        assert verdict.scores == pytest.approx(scores, abs=0.5)  # the voice detector selects slightly different frames


@reuse_fixtures
@given(st.text(min_size=1).filter(lambda name: name.strip()), st.floats(1e-4, 0.9))
def test_saving_keeps_any_name_and_every_score(tmp_path, four, name, rate):
    before = SpeakerRecognizer(rate, DATA_DIRECTORY / "format-1.model")
    before.enroll(name, four.recordings[0].path)
    before.save(tmp_path / "a.model", replace=True)
    after = SpeakerRecognizer.load(tmp_path / "a.model")
    assert after.identify(four.recordings[1].path) == before.identify(four.recordings[1].path)


def test_changes_from_two_programs_are_merged(model, sample, four):
    first, second = SpeakerRecognizer.load(model), SpeakerRecognizer.load(model)
    first.remove(four.speakers[0])
    second.enroll("new", sample.recordings[15].path)
    first.save(model)
    second.save(model)
    assert SpeakerRecognizer.load(model).speakers == [*four.speakers[1:], "new"]


def test_concurrent_enrollments_keep_every_speaker(four):
    command = [sys.executable, "-m", "speakerlab", "enroll", "new.model", "--speaker"]
    processes = [subprocess.Popen([*command, name, group[0].path]) for name, group in four.by_speaker().items()]
    assert [process.wait() for process in processes] == [0] * 4
    assert SpeakerRecognizer.load("new.model").speakers == four.speakers


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_an_interrupt_leaves_the_model_whole(model, four, cli, monkeypatch, fault):
    def fail(_):
        raise fault

    before = model.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    assert cli("remove", model, four.speakers[0])[0] != 0
    assert model.read_bytes() == before
    assert not list(model.parent.glob(".*.part"))


def test_foreign_damaged_and_newer_files_are_refused_and_kept(model, recognizer, four, cli, monkeypatch):
    Path("text").write_text("my notes")
    Path("cut").write_bytes(model.read_bytes()[:100_000])
    np.savez("other.npz", a=np.zeros(3))
    with zipfile.ZipFile("bomb", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("model.json", bytes(20_000_000))
    with monkeypatch.context() as future:
        future.setattr(type(recognizer.background), "format", archive.FORMAT + 1)
        recognizer.save("newer")
    causes = {
        "text": "not a speakerlab",
        "cut": "damaged",
        "other.npz": "not a speakerlab",
        "newer": "upgrade",
        "bomb": "unpacks",
    }
    for name, cause in causes.items():
        before = Path(name).read_bytes()
        status, _, error = cli("enroll", name, "--speaker", "a", four.recordings[0].path)
        assert (status, cause in error, error.count("\n")) == (1, True, 1)
        with pytest.raises(InputError, match=cause):
            recognizer.save(name, replace=True)
        assert Path(name).read_bytes() == before


def is_scored_or_refused(path, audio):
    try:
        verdict = SpeakerRecognizer.load(path).identify(audio)
    except InputError:
        return True
    return verdict.status == "no_speech" or np.isfinite(list(verdict.scores.values())).all()


@settings(reuse_fixtures, max_examples=40)
@given(st.integers(-1500, 1500) | st.integers(0, 20_000), st.binary(min_size=1, max_size=4))
def test_damaged_bytes_never_crash_the_reader(tmp_path, four, offset, noise):
    data = bytearray((DATA_DIRECTORY / "format-1.model").read_bytes())
    data[offset : offset + len(noise)] = noise
    (tmp_path / "fuzzed").write_bytes(data)
    assert is_scored_or_refused(tmp_path / "fuzzed", four.recordings[0].path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(reuse_fixtures, max_examples=120)
@given(st.randoms(use_true_random=True), st.sampled_from([None, -1, 0, 0.5, 10**12, 1e30, "x", [], {}, [[1]]]))
def test_damaged_content_never_crashes_the_reader(tmp_path, four, random, value):
    with read_archive(DATA_DIRECTORY / "format-1.model") as (document, arrays):
        pass
    if random.random() < 0.3:
        name = random.choice(sorted(arrays))
        arrays[name] = random.choice([arrays[name][:1], 0 * arrays[name], np.full(arrays[name].shape, 1e30, "f4")])
    else:
        node = random.choice([document, document["speakers"], document["background"]["recipe"]])
        while isinstance(
            node[key := random.choice(list(node) if isinstance(node, dict) else range(len(node)))], dict | list
        ):
            if random.random() < 0.3:
                break
            node = node[key]
        node[key] = value
    write_archive(tmp_path / "fuzzed", document, arrays)
    assert is_scored_or_refused(tmp_path / "fuzzed", four.recordings[0].path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("covariance_prior", [-1, 0, 0.5, 1, 1e30])
@pytest.mark.parametrize("whitening_scale", [0, 1, 1e3, 1e7, 1e15])
def test_extreme_covariances_are_scored_or_refused(tmp_path, four, covariance_prior, whitening_scale):
    with read_archive(DATA_DIRECTORY / "format-1.model") as (document, arrays):
        document["background"]["recipe"]["covariance_prior"] = covariance_prior
        arrays["background/0/whitening"] = whitening_scale * arrays["background/0/whitening"]
    write_archive(tmp_path / "extreme", document, arrays)
    assert is_scored_or_refused(tmp_path / "extreme", four.recordings[0].path)


def test_a_supervector_with_another_stream_count_is_refused(model, tmp_path):
    with read_archive(model) as (document, arrays):
        arrays["background/supervector/2/mixture"] = arrays["background/supervector/1/mixture"]
    write_archive(tmp_path / "other", document, arrays)
    with pytest.raises(InputError, match="3 streams, not 2; enroll again"):
        SpeakerRecognizer.load(tmp_path / "other")


def test_format_1_takes_new_speakers_keeps_its_format_and_prints_a_note(sample, cli):
    shutil.copy(DATA_DIRECTORY / "format-1.model", "old.model")
    before = SpeakerRecognizer.load("old.model")
    paths = [recording.path for recording in list(sample.by_speaker().values())[1]]
    status, _, error = cli("enroll", "old.model", "--speaker", "new", *paths[:8])
    assert (status, error.count("format 1")) == (0, 1)
    after = SpeakerRecognizer.load("old.model")
    assert (after.background.format, after.background.digest) == (1, before.background.digest)
    assert after.identify(paths[9]).closest == "new"
    for name, speaker in before.enrolled_speakers.items():
        assert after.enrolled_speakers[name].digests == speaker.digests
        np.testing.assert_array_equal(
            after.enrolled_speakers[name].embedding.sums["wide"], speaker.embedding.sums["wide"]
        )


def test_format_2_keeps_every_score_without_the_shipped_background(model, recognizer, four, monkeypatch):
    expected = recognizer.identify(four.tests.recordings[0])
    recognizer.save("copy.model")
    monkeypatch.setattr(serialization, "load_default_background", None)
    assert SpeakerRecognizer.load("copy.model").identify(four.tests.recordings[0]) == expected
    with read_archive("copy.model") as (document, _):
        assert document["format"] == 2
    assert os.name == "nt" or Path("copy.model").stat().st_mode & 0o077 == 0


def test_a_merge_counts_a_shared_recording_once(four):
    paths = [recording.path for recording in four.recordings[:3]]
    for name, selection in [("merged", paths[:2]), ("merged", paths[1:]), ("direct", paths)]:
        recognizer = SpeakerRecognizer()
        recognizer.enroll("one", selection)
        recognizer.save(name)
    merged, direct = (SpeakerRecognizer.load(name).enrolled_speakers["one"] for name in ("merged", "direct"))
    assert merged.recording_count == 3
    np.testing.assert_allclose(merged.embedding.sums["wide"], direct.embedding.sums["wide"], atol=1e-3)


def test_a_large_batch_is_summed_to_the_same_embedding(sample, monkeypatch):
    monkeypatch.setattr(extraction, "MAX_UNSUMMED_BATCH_SIZE", 2)
    paths = [recording.path for recording in sample.recordings[:3]]
    batched, single = SpeakerRecognizer(), SpeakerRecognizer()
    batched.enroll("one", [*paths, paths[0]])
    for path in paths:
        single.enroll("one", path)
    summed, expected = (recognizer.enrolled_speakers["one"] for recognizer in (batched, single))
    assert len(summed.parts) == 1
    assert summed.digests == expected.digests
    np.testing.assert_allclose(summed.embedding.sums["wide"], expected.embedding.sums["wide"], atol=1e-3)


@pytest.mark.parametrize("background", [None, DATA_DIRECTORY / "format-1.model"])
def test_overlapping_sums_are_refused_and_the_file_is_kept(four, background):
    for name, start in [("first", 0), ("second", 1)]:
        recognizer = SpeakerRecognizer(background=background)
        recognizer.enroll("one", four.recordings[start : start + 2])
        recognizer.save(name)
    content = Path("first").read_bytes()
    with pytest.raises(InputError, match="cannot be merged"):
        SpeakerRecognizer.load("second").save("first")
    assert Path("first").read_bytes() == content
