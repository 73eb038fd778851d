"""A format-1 background model, built from its stored keys."""

from typing import Any

import numpy as np

from speakerlab._utils.archive import Arrays
from speakerlab.audio.sound import Sound
from speakerlab.features.speech_segments import SpeechSegment, extract_speech_segments
from speakerlab.features.vad import detect_loud_hops
from speakerlab.features.voice_detector import VoiceDetector
from speakerlab.recognition.background import Background
from speakerlab.recognition.embedding import BANDS, Band, Bands, Embedding, embed_segments, normalize_length
from speakerlab.recognition.supervector.extractor import Stream, StreamModel, SupervectorConfig, extract_supervectors
from speakerlab.recognition.supervector.scoring import ScoringBackend

# The key map: each field's spelling in the file, which never changes.
CONFIG_KEYS = {
    "window_length": "window_length",
    "windows_per_hop": "windows_per_hop",
    "mean_removal": "mean_removal",
    "relevance_factor": "relevance",
    "posterior_scale": "sharpness",
    "covariance_prior": "covariance_prior",
    "covariance_weight": "covariance_weight",
}
SCORING_KEYS = {"cohort_top_k": "n_nearest", "early_s": "early_s", "late_s": "late_s"}
STREAM_KEYS = {"mixture": "mixture", "classes": "classes", "whitening": "whitening"}
BACKEND_KEYS = {
    "center": "centre",
    "nuisance": "nuisance",
    "damping": "damping",
    "cohort": "cohort",
    "enrolled_counts": "n_members",
    "durations_s": "seconds",
    "calibration": "table",
}
MAX_WINDOW_LENGTH = 2048
MAX_FILTER_COUNT = MAX_WINDOWS_PER_HOP = 256


class SupervectorBackground(Background):
    """GMM supervectors with nuisance attenuation. Format 1 stores no voice detector, so it takes `detector`."""

    format = 1

    def __init__(self, document: dict[str, Any], arrays: Arrays, detector: VoiceDetector) -> None:
        super().__init__(document, arrays)
        self.detector, self.training_digests = detector, frozenset(document["heard"])
        streams = tuple(Stream(*stream) for stream in document["recipe"]["streams"])
        self.config = config = SupervectorConfig(streams, **_map_keys(document["recipe"], CONFIG_KEYS))
        self.segment_s, self.speech_range_db = document["recipe"]["passage_s"], document["recipe"]["speech_range_db"]
        if not (
            0 < config.window_length <= MAX_WINDOW_LENGTH
            and 0 < config.windows_per_hop <= MAX_WINDOWS_PER_HOP
            and all(0 < stream.n_filters <= MAX_FILTER_COUNT for stream in streams)
            and min(self.segment_s, self.speech_range_db, config.covariance_prior, document["recipe"]["n_nearest"]) >= 1
        ):
            raise ValueError("its settings are out of range")
        self.models = [StreamModel(**_map_keys(self.get_arrays(i), STREAM_KEYS)) for i in range(len(streams))]
        self.scorers = {band: self._build_backend(band) for band in BANDS}

    def _build_backend(self, band: Band) -> ScoringBackend:
        fields = _map_keys(self.get_arrays(band), BACKEND_KEYS)
        directions = {name: normalize_length(fields[name].astype(np.float32)) for name in ("nuisance", "cohort")}
        fields |= directions | _map_keys(self.document["recipe"], SCORING_KEYS)
        return ScoringBackend(**fields)

    def detect_speech(self, sound: Sound) -> tuple[np.ndarray, np.ndarray]:
        """Keep only the loud speech frames, which are what the stored supervectors were made from."""
        mel_power, is_speech = super().detect_speech(sound)
        return mel_power, is_speech & detect_loud_hops(sound.samples, self.speech_range_db)

    def embed_speech(
        self, sound: Sound, mel_power: np.ndarray, is_speech: np.ndarray, bands_if_wide: Bands, bands_if_narrow: Bands
    ) -> Embedding:
        """See `Background.embed_speech`."""

        def embed_segment(segment: SpeechSegment, bands: Bands) -> dict[Band, np.ndarray]:
            return extract_supervectors(segment, bands, self.models, self.config)

        segments = extract_speech_segments(sound, mel_power, is_speech, self.segment_s)
        return embed_segments(segments, embed_segment, bands_if_wide, bands_if_narrow, sound.name)


def _map_keys(stored: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    return {field: stored[key] for field, key in keys.items()}
