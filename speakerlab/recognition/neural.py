"""The background model of format 2: a voice detector, an embedding network, a cohort and a calibration."""

from functools import cached_property
from typing import Any

import numpy as np

from speakerlab._utils.archive import Arrays
from speakerlab._utils.errors import InputError
from speakerlab.audio.sound import Sound
from speakerlab.features.channel import measure_noise_floor
from speakerlab.features.speech_segments import SpeechSegment, extract_speech_segments
from speakerlab.features.voice_detector import VoiceDetector
from speakerlab.models.network import EmbeddingNetwork
from speakerlab.recognition.background import Background
from speakerlab.recognition.calibration import CalibratedScorer, Calibration
from speakerlab.recognition.embedding import BANDS, Band, Bands, Embedding, embed_segments, normalize_length
from speakerlab.recognition.scoring import Cohort
from speakerlab.recognition.supervector.extractor import StreamModel, extract_supervectors
from speakerlab.recognition.supervector.projection import CONFIG, SupervectorProjection
lazy from speakerlab.recognition.pretrained import OnnxNetwork

MAX_SEGMENT_S = 8.0
#: The L2 norm of the stored network's embedding, relative to that of a pretrained network that it is fused with.
STORED_NETWORK_WEIGHT = 0.35
#: When both bands are computed, the stored network reads only this many central frames of a segment in the narrow one.
#: Wideband speech uses that band only against telephone speech, where the mismatch matters more than the duration.
SECOND_BAND_FRAME_COUNT = 300
#: What a new background stores in its document, and what a document without these keys means.
EXTRACTION_SETTINGS = {"network_weight": STORED_NETWORK_WEIGHT, "second_band_frame_count": SECOND_BAND_FRAME_COUNT}
FALLBACK_SETTINGS: dict[str, Any] = {"network_weight": 0.5, "second_band_frame_count": 800}


class NeuralBackground(Background):
    """Embeds with the network in its arrays, with the pretrained one that `network_source` names, or with both.

    If the arrays hold a supervector's models too, it is extracted as well, and `scoring` fuses the two.

    Parameters
    ----------
    document, arrays
        See `Background`. For a pretrained network, ``document["sha256"]`` is its checksum.
    network_source : str, optional
        "campplus" or the path of an ONNX file.
    """

    format = 2

    def __init__(self, document: dict[str, Any], arrays: Arrays, network_source: str | None = None) -> None:
        super().__init__(document, arrays)
        self.settings = {name: type(value)(document.get(name, value)) for name, value in FALLBACK_SETTINGS.items()}
        self.training_digests = frozenset(document["training_digests"])
        self.detector = VoiceDetector(self.get_arrays("detector"))
        self.network_source = network_source
        self.pretrained = OnnxNetwork(network_source, document["sha256"]) if network_source else None
        network_arrays = self.get_arrays("network")
        has_network = not self.pretrained or network_arrays.keys() - {"fingerprint"}
        self._network = EmbeddingNetwork(network_arrays) if has_network else None
        stream_count = sum(name.endswith("/mixture") for name in self.get_arrays("supervector"))
        if stream_count not in (0, len(CONFIG.streams)):
            raise InputError(
                f"its supervector has {stream_count} streams, not {len(CONFIG.streams)}; enroll again into a new file"
            )
        self._stream_models = [StreamModel(**self.get_arrays(f"supervector/{index}")) for index in range(stream_count)]

    def __reduce__(self) -> tuple[Any, ...]:
        return NeuralBackground, (self.document, self.arrays, self.network_source)

    @cached_property
    def scorers(self) -> dict[Band, CalibratedScorer]:  # type: ignore[override]
        """The scorer of each band."""
        scorers = {}
        for band in BANDS:
            arrays = self.get_arrays(band)
            vectors = normalize_length(arrays["cohort"].astype(np.float32))
            cohort = Cohort(arrays["center"], vectors, self.build_projection(band))
            scorers[band] = CalibratedScorer(cohort, Calibration.from_arrays(arrays))
        return scorers

    def build_projection(self, band: Band) -> SupervectorProjection | None:
        """Return the projections of the supervector in `band`, or None if there is no supervector."""
        return SupervectorProjection(**self.get_arrays(f"supervector/{band}")) if self._stream_models else None

    def embed_speech(
        self, sound: Sound, mel_power: np.ndarray, is_speech: np.ndarray, bands_if_wide: Bands, bands_if_narrow: Bands
    ) -> Embedding:
        """See `Background.embed_speech`. A vector is a unit embedding, any unit supervector, and the noise floor."""
        noise_floor_db = measure_noise_floor(mel_power, is_speech)

        def embed_segment(segment: SpeechSegment, bands: Bands) -> dict[Band, np.ndarray]:
            parts = {band: [self._run_networks(segment, band, bands)] for band in bands}
            if self._stream_models:
                for band, supervector in extract_supervectors(segment, bands, self._stream_models, CONFIG).items():
                    parts[band].append(supervector)
            return {band: np.concatenate([*vectors, noise_floor_db]) for band, vectors in parts.items()}

        segments = extract_speech_segments(sound, mel_power, is_speech, MAX_SEGMENT_S)
        return embed_segments(segments, embed_segment, bands_if_wide, bands_if_narrow, sound.name)

    def _run_networks(self, segment: SpeechSegment, band: Band, bands: Bands) -> np.ndarray:
        parts = [normalize_length(self.pretrained.embed(segment.samples, band))] if self.pretrained else []
        if self._network:
            mel_power, frame_count = segment.mel_power, self.settings["second_band_frame_count"]
            if band == Band.NARROW and Band.WIDE in bands:
                start = max(len(mel_power) - frame_count, 0) // 2
                mel_power = mel_power[start : start + frame_count]
            parts.append(self.settings["network_weight"] * normalize_length(self._network.embed(mel_power, band)))
        return normalize_length(np.concatenate(parts))

    def validate(self) -> None:
        """See `Background.validate`. A pretrained network is not opened, so that listing speakers does not need it."""
        if self.pretrained:
            self._validate_scorers({band: np.ones(scorer.dimension) for band, scorer in self.scorers.items()})
        else:
            super().validate()
