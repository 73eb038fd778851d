"""Render the recognizer's development conditions.

Usage: ``python benchmarks/build_conditions.py FILES MUSIC LIBRISPEECH OUT``

FILES is a CSV with the columns ``corpus``, ``path``, ``speaker``, ``language`` and ``split``; docs/model-card.md
lists the corpora. MUSIC has the subdirectories ``train`` and ``dev``, with tracks of 45 s or more. LIBRISPEECH is a
tree or manifest with dev-clean. OUT gets the audio and ``conditions.csv``, a manifest in which each subset is one
condition. Speech, noise, music and impulse responses are real recordings of the ``dev`` split; mixing them is
simulated. The manifest's ``background`` recordings come from the ``train`` split.
"""

import argparse
import csv
import io
import zlib
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile

from speakerlab import Sound, load_corpus
from speakerlab.audio.augmentation import mix_at_snr
from speakerlab.audio.decoding import load_audio
from speakerlab.audio.sound import SAMPLE_RATE_HZ, resample
from speakerlab.features.vad import find_speech_start_s

TEST_S = 3.0
MAX_SPEAKERS = 40
COHORT_SIZES = {"librispeech": 250, "common-voice": 550, "speechocean762": 85, "audiomnist": 30, "speech-commands": 85}
SINGLE_WORD_CORPORA = ("audiomnist", "speech-commands")
STEADY_ESC_CLASSES = {"rain": "10", "helicopter": "40", "chainsaw": "41"}


class Sources:
    """The files of one split, by corpus and speaker."""

    def __init__(self, table, music_directory, split):
        self.root, self.split = table.parent, split
        self.files, self.languages = defaultdict(lambda: defaultdict(list)), {}
        with table.open() as file:
            for row in csv.DictReader(file):
                if row["split"] == split:
                    self.files[row["corpus"]][row["speaker"]].append(self.root / row["path"])
                    self.languages[row["speaker"]] = row["language"]
        self.music = sorted(path for path in (music_directory / split).rglob("*") if path.is_file())

    def draw_path(self, corpus, rng):
        return rng.choice(self.files[corpus][""])

    def draw_noise(self, rng):
        """DEMAND noise (a noisy VCTK file less its clean one) or an ESC-10 clip."""
        if rng.random() < 0.3:
            return load_audio(self.draw_path("esc-10", rng)).samples
        noisy = self.draw_path("demand", rng)
        return load_audio(noisy).samples - load_audio(self.root / "vctk" / noisy.stem[:4] / noisy.name).samples

    def get_steady_noise(self, name):
        """The clip of an ESC-10 class whose level varies least."""
        paths = [path for path in self.files["esc-10"][""] if path.stem.endswith(f"-{STEADY_ESC_CLASSES[name]}")]
        clips = [load_audio(path).samples for path in paths]
        return min(clips, key=lambda clip: np.log(clip[:64_000].reshape(40, -1).std(1) + 1e-6).std())


def add_noise(sound, rng, noise, snr_db=10):
    indices = np.arange(len(sound.samples)) + rng.integers(len(noise))
    return mix_at_snr(sound, noise.take(indices, mode="wrap"), snr_db)


def load_music(path):
    return load_audio(path, 40, channel="mix").cut(5, 40).samples


@cache
def load_response(path):
    response = load_audio(path, 1.0).samples
    return response[max(np.abs(response).argmax() - 16, 0) :]


def convolve(sound, path):
    return Sound(scipy.signal.fftconvolve(sound.samples, load_response(path))[: len(sound.samples)])


def apply_gsm(sound, rng):
    buffer = io.BytesIO()
    soundfile.write(buffer, normalize_peak(sound.at_rate(8000)), 8000, "GSM610", format="WAV")
    buffer.seek(0)
    with soundfile.SoundFile(buffer) as file:
        return Sound(resample(file.read(file.frames, "float32"), 8000, SAMPLE_RATE_HZ))


def normalize_peak(samples):
    return 0.7 * samples / max(np.abs(samples).max(), 1e-9)


def join_recordings(paths):
    return Sound(np.concatenate([load_audio(path, 6.0).samples for path in paths]))


def select_items(groups, rng, words_to_enroll=1, words_to_test=1):
    """Speaker, role and source files of up to 6 enrollment and 7 test recordings a speaker."""
    items = []
    for speaker in rng.permutation(sorted(groups))[:MAX_SPEAKERS]:
        paths = list(rng.permutation(groups[speaker]))
        for role, word_count, count in (
            ("enroll", words_to_enroll, min(6, len(paths) // 2 // words_to_enroll)),
            ("test", words_to_test, 7),
        ):
            for _ in range(min(count, len(paths) // word_count)):
                items.append((speaker, role, [paths.pop() for _ in range(word_count)]))
    return items


def define_conditions(sources, librispeech):
    """Map each condition to its corpus's name, its items, and what is done to enrollment and to tests."""
    rng, files = np.random.default_rng(0), sources.files
    chapters = [
        (r.speaker, "enroll" if r.role == "enroll" else "test", [r.path])
        for r in librispeech
        if r.subset == "dev-clean" and r.role in ("enroll", "cross")
    ]
    english, other = (
        select_items({s: p for s, p in files["common-voice"].items() if (sources.languages[s] == "en") == flag}, rng)
        for flag in (True, False)
    )
    an4, vctk, children = (select_items(files[name], rng) for name in ("an4", "vctk", "speechocean762"))
    rain, helicopter, chainsaw = (partial(add_noise, noise=sources.get_steady_noise(n)) for n in STEADY_ESC_CLASSES)
    music = [partial(add_noise, noise=load_music(path)) for path in rng.choice(sources.music, 2)]
    room, microphone = sources.draw_path("mit-rooms", rng), sources.draw_path("microphones", rng)
    third_music = partial(add_noise, noise=load_music(sources.music[0]))

    def add_random_noise(sound, rng):
        return add_noise(sound, rng, sources.draw_noise(rng))

    def apply_shared_room(sound, rng):
        return helicopter(convolve(convolve(sound, room), microphone), rng, snr_db=25)

    return {
        "other chapters": ("librispeech", chapters, None, None),
        "real noise": ("librispeech", chapters, None, add_random_noise),
        "measured rooms": ("librispeech", chapters, None, lambda s, r: convolve(s, sources.draw_path("mit-rooms", r))),
        "gsm": ("librispeech", chapters, None, apply_gsm),
        "shared machine noise": ("librispeech", chapters, chainsaw, chainsaw),
        "an4": ("an4", an4, None, None),
        "an4 gsm on both sides": ("an4", an4, apply_gsm, apply_gsm),
        "an4 shared music": ("an4", an4, music[0], music[0]),
        "vctk": ("vctk", vctk, None, None),
        "vctk shared room": ("vctk", vctk, apply_shared_room, apply_shared_room),
        "vctk shared rain": ("vctk", vctk, rain, rain),
        "digit strings": ("audiomnist", select_items(files["audiomnist"], rng, 4, 4), None, None),
        "single digits": ("audiomnist", select_items(files["audiomnist"], rng, 4, 1), None, None),
        "single words": ("speech-commands", select_items(files["speech-commands"], rng, 3, 1), None, None),
        "children and learners": ("speechocean762", children, None, None),
        "other languages": ("common-voice", other, None, None),
        "accents shared music": ("common-voice", english, music[1], music[1]),
        "vctk shared music": ("vctk", vctk, third_music, third_music),
        "an4 varied noise": ("an4", an4, add_random_noise, add_random_noise),
    }


def iterate_cohort(sources):
    """One recording of each cohort speaker; half of them get noise, music or a room."""
    rng = np.random.default_rng(1)
    music = [load_audio(path, 30, channel="mix").samples for path in rng.choice(sources.music, 12)]
    for corpus, size in COHORT_SIZES.items():
        groups = sources.files[corpus]
        for speaker in sorted(groups, key=lambda name: (-min(len(groups[name]), 8), zlib.crc32(name.encode())))[:size]:
            sound = join_recordings(rng.permutation(groups[speaker])[: 5 if corpus in SINGLE_WORD_CORPORA else 1])
            start_s = find_speech_start_s(sound)
            sound = sound.cut(start_s, start_s + 4.5)
            if rng.random() < 0.2:
                sound = convolve(sound, sources.draw_path("mit-rooms", rng))
            if rng.random() < 0.4:
                noise = music[rng.integers(len(music))] if rng.random() < 0.25 else sources.draw_noise(rng)
                sound = add_noise(sound, rng, noise, rng.uniform(5, 20))
            yield f"{corpus}-{speaker}", sound


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("files", "music", "librispeech", "out"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    librispeech, sources = load_corpus(options.librispeech), Sources(options.files, options.music, "dev")
    sexes = {f"librispeech-{recording.speaker}": recording.sex for recording in librispeech}
    rows = []

    def write_recording(sound, speaker, role, subset, language=""):
        path = options.out / subset / f"{len(rows)}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, normalize_peak(sound.samples), SAMPLE_RATE_HZ)
        sex = speaker[4].upper() if speaker.startswith("an4") else sexes.get(speaker, "")
        rows.append((path.relative_to(options.out), speaker, role, subset, sex, language))

    for name, (corpus, items, enrollment_channel, test_channel) in define_conditions(sources, librispeech).items():
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        for speaker, role, paths in items:
            sound = join_recordings(paths)
            if role == "test":
                start_s = 0 if corpus == "librispeech" else max(find_speech_start_s(sound) - 0.3, 0)
                sound = sound.cut(start_s, start_s + TEST_S)
            if channel := test_channel if role == "test" else enrollment_channel:
                sound = channel(sound, rng)
            language = sources.languages[speaker] if corpus == "common-voice" else "en"
            write_recording(sound, f"{corpus}-{speaker}", role, name, language)
    for speaker, sound in iterate_cohort(Sources(options.files, options.music, "train")):
        write_recording(sound, speaker, "background", "cohort")
    with (options.out / "conditions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "speaker", "role", "subset", "sex", "language"), *rows])


if __name__ == "__main__":
    main()
