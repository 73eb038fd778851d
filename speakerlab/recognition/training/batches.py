"""Random training batches, simulated on the training device from waveforms.

Filters are products of whole-crop FFTs. The convolution is therefore circular: the reverberation of a crop's end
stands in for that of the speech before it.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from speakerlab.audio.sound import SAMPLE_RATE_HZ
from speakerlab.features.log_mel import FFT_LENGTH, FRAME_LENGTH, HOP_LENGTH, get_mel_weights, get_window
from speakerlab.recognition.training.config import CHANNEL_GROUP_SIZE, SPEED_DENOMINATOR, TrainingConfig
from speakerlab.recognition.training.data import STORED_RMS, ClipSet, TrainingData
from speakerlab.recognition.training.pitch import compute_pitch_shift_matrix

NOISE_SPEED_NUMERATORS = (10, 12, 14, 16, 16, 18, 20, 24)
ROOM_PROBABILITY = 0.45
MICROPHONE_PROBABILITY = 0.3
LOW_PASS_PROBABILITY = 0.15
HIGH_PASS_PROBABILITY = 0.3
CLIPPING_PROBABILITY = 0.06
NOISE_PROBABILITY = 0.65
SECOND_NOISE_PROBABILITY = 0.3
BABBLE_PROBABILITY = 0.1
BABBLE_SPEAKER_COUNT = 4
#: Fraction of the channels that are read in the telephone band. Half of those are GSM-coded.
NARROW_PROBABILITY = 0.22
SNR_RANGE_DB = (2.0, 22.0)
QUIET_SNR_RANGE_DB = (22.0, 55.0)
EQUALIZER_TERM_COUNT = 12
#: The largest standard deviation of the equalizer's first cosine term. Term k has 1 / k^0.8 of it.
SPEECH_EQUALIZER_DB, NOISE_EQUALIZER_DB = 7.0, 12.0
PITCH_RATIOS = np.geomspace(0.8, 1.4, 32)
#: Relative to a frame's mean power. It keeps an empty band from looking like a trough between harmonics.
PITCH_SHIFT_FLOOR = 1e-5
POWER_FLOOR = 1e-8

#: Fraction of the detector's examples whose foreground is speech.
SPEECH_PROBABILITY = 0.5
#: A frame is labeled speech if its clean power is within this range of the crop's loudest frame.
SPEECH_RANGE_DB = 30.0
DETECTOR_SNR_RANGE_DB = (0.0, 25.0)


def compute_power_spectra(waveforms: Tensor, window: Tensor) -> Tensor:
    """Frame (n_examples, n_samples) as `compute_mel_power` does, and return (n_examples, n_frames, n_bins)."""
    margin = (FRAME_LENGTH - HOP_LENGTH) // 2
    frames = functional.pad(waveforms, (margin, margin), "reflect").unfold(1, FRAME_LENGTH, HOP_LENGTH)
    spectra = torch.fft.rfft((frames - frames.mean(2, keepdim=True)) * window, FFT_LENGTH)
    return spectra.real.square() + spectra.imag.square()


def normalize_power(waveforms: Tensor, floor: float = POWER_FLOOR) -> Tensor:
    """Scale each row to unit power. Rows whose power is under `floor` stay quiet."""
    return waveforms * (waveforms.square().mean(1, keepdim=True) + floor).rsqrt()


class _DeviceClips:
    """A `ClipSet` on the training device."""

    def __init__(self, clips: ClipSet, device: torch.device) -> None:
        self.samples = torch.from_numpy(clips.samples).to(device).flatten()
        self.version_length = clips.samples.shape[1]
        self.lengths = torch.tensor(clips.lengths, device=device)
        self.starts = self.lengths.cumsum(0) - self.lengths
        self.cumulative_weights = torch.tensor(clips.weights.cumsum() / clips.weights.sum(), device=device).float()


class BatchGenerator:
    """Draws augmented batches. A batch depends only on the data, the configuration, the device type and the step."""

    def __init__(self, data: TrainingData, config: TrainingConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.class_count = len(data.speech.lengths) * len(config.speed_numerators)
        self._generator = torch.Generator(device)
        self._speech, self._noise = _DeviceClips(data.speech, device), _DeviceClips(data.noise, device)
        self._rooms = torch.tensor(data.rooms, device=device)
        self._microphones = torch.tensor(data.microphones, device=device)
        self._window = torch.tensor(get_window(), device=device)
        self._mel_weights = torch.tensor(get_mel_weights(), device=device)
        matrices = np.array([compute_pitch_shift_matrix(ratio) for ratio in PITCH_RATIOS], np.float32)
        self._pitch_shift_matrices = torch.tensor(matrices, device=device)

    def draw_speaker_batch(self, step: int, pitch_shift_fraction: float) -> tuple[Tensor, Tensor, Tensor]:
        """Draw a batch for the embedding network. Each `CHANNEL_GROUP_SIZE` consecutive examples share a channel.

        Returns
        -------
        mel_power : Tensor of shape (batch_size, n_frames, n_bands)
        is_narrow : bool Tensor of shape (batch_size,)
        labels : Tensor of shape (batch_size,)
            Each speed of each speaker is a class.
        """
        length, count = self._start_step(step), self.config.batch_size
        group_count = count // CHANNEL_GROUP_SIZE
        groups = torch.arange(count, device=self.device) // CHANNEL_GROUP_SIZE
        is_narrow, is_coded = self._draw_bands(group_count)
        spectra, labels = self._draw_crops(self._speech, is_coded[groups], length, self.config.speed_numerators)
        responses = self._draw_room_responses(group_count, length) * self._draw_filters(group_count, length, is_coded)
        speech = normalize_power(torch.fft.irfft(spectra * responses[groups]))

        talkers = self._draw_indices(count, group_count * BABBLE_SPEAKER_COUNT)
        babble = normalize_power(speech[talkers].view(group_count, BABBLE_SPEAKER_COUNT, length).sum(1))
        noise = self._draw_noise(group_count, length)
        noise = torch.where(self.draw_uniform(group_count) < BABBLE_PROBABILITY, babble, noise)
        noise = noise * self._draw_noise_gains(group_count, SNR_RANGE_DB)
        # The examples of a group get the same noise at different delays.
        delayed = [noise.roll(index * length // CHANNEL_GROUP_SIZE, 1) for index in range(CHANNEL_GROUP_SIZE)]
        mixture = self._clip_peaks(speech + torch.stack(delayed, 1).flatten(0, 1))

        mel_power = compute_power_spectra(mixture, self._window) @ self._mel_weights
        return self._shift_pitch(mel_power, pitch_shift_fraction), is_narrow[groups, 0], labels

    def draw_detector_batch(self, step: int) -> tuple[Tensor, Tensor]:
        """Draw a batch for the voice detector: a gated foreground of speech or noise, over a background of noise.

        Returns
        -------
        mel_power : Tensor of shape (batch_size, n_frames, n_bands)
        is_speech : bool Tensor of shape (batch_size, n_frames)
        """
        length, count = self._start_step(step), self.config.batch_size
        is_coded = self.draw_uniform(count) < NARROW_PROBABILITY / 2
        has_speech = self.draw_uniform(count) < SPEECH_PROBABILITY
        speech = torch.fft.irfft(self._draw_crops(self._speech, is_coded, length, self.config.speed_numerators)[0])
        foreground = torch.where(has_speech, normalize_power(speech), self._draw_noise(count, length))
        gates = self._draw_gates(count, length)
        clean_power = (compute_power_spectra(foreground, self._window) @ self._mel_weights).sqrt().mean(2).square()
        is_loud = clean_power > clean_power.amax(1, keepdim=True) * 10 ** (-SPEECH_RANGE_DB / 10)
        is_speech = has_speech & is_loud & (gates[:, HOP_LENGTH // 2 :: HOP_LENGTH] > 0.5)

        reverberant = torch.fft.irfft(torch.fft.rfft(foreground * gates) * self._draw_room_responses(count, length))
        background = self._draw_noise(count, length) * self._draw_noise_gains(count, DETECTOR_SNR_RANGE_DB)
        background = background * (self.draw_uniform(count) > 0.1)  # some pauses are digital silence
        mixture = torch.fft.rfft(normalize_power(reverberant) * gates.mean(1, keepdim=True).sqrt() + background)
        is_narrow = is_coded | (self.draw_uniform(count) < NARROW_PROBABILITY / 2)
        mixture = normalize_power(torch.fft.irfft(mixture * self._draw_filters(count, length, is_narrow)))
        return compute_power_spectra(self._clip_peaks(mixture), self._window) @ self._mel_weights, is_speech

    def draw_feature_masks(self, count: int, length: int, max_width: float) -> Tensor:
        """Draw (count, length) masks, half of which are False on one interval of at most `max_width`."""
        widths = self.draw_uniform(count, -max_width, max_width)
        offsets = torch.arange(length, device=self.device) - self.draw_uniform(count, 0, length)
        return offsets.abs() >= widths / 2

    def draw_uniform(self, count: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        """Draw a column of shape (count, 1)."""
        return torch.empty(count, 1, device=self.device).uniform_(low, high, generator=self._generator)

    def _draw_log_uniform(self, count: int, low: float, high: float) -> Tensor:
        return self.draw_uniform(count, math.log(low), math.log(high)).exp()

    def _draw_indices(self, stop: int, count: int) -> Tensor:
        return torch.randint(stop, (count,), device=self.device, generator=self._generator)

    def _draw_bands(self, count: int) -> tuple[Tensor, Tensor]:
        """Draw which channels are read in the telephone band, and which of those are GSM-coded: (count, 1) each."""
        draws = self.draw_uniform(count)
        return draws < NARROW_PROBABILITY, draws < NARROW_PROBABILITY / 2

    def _start_step(self, step: int) -> int:
        """Seed the generator for `step`, and return the step's crop length in samples."""
        self._generator.manual_seed(int(np.random.SeedSequence([self.config.seed, step]).generate_state(1)[0]))
        return self.config.crop_frame_counts[step % len(self.config.crop_frame_counts)] * HOP_LENGTH

    def _shift_pitch(self, mel_power: Tensor, fraction: float) -> Tensor:
        """Change the pitch of a random `fraction` of (n_examples, n_frames, n_bands), in place."""
        rows = self.draw_uniform(len(mel_power))[:, 0].argsort()[: round(fraction * len(mel_power))]
        matrices = self._pitch_shift_matrices[self._draw_indices(len(PITCH_RATIOS), len(rows))]
        selected = mel_power[rows]
        floors = PITCH_SHIFT_FLOOR * selected.mean(2, keepdim=True) + POWER_FLOOR
        mel_power[rows] = ((selected + floors).log() @ matrices).exp()
        return mel_power

    def _draw_crops(
        self, clips: _DeviceClips, is_coded: Tensor, length: int, speed_numerators: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """Return the spectra, (n_crops, length // 2 + 1), and classes of crops at random speeds. Clips repeat."""
        count, speed_count = len(is_coded), len(speed_numerators)
        indices = torch.searchsorted(clips.cumulative_weights[:-1], self.draw_uniform(count))
        lengths, starts = clips.lengths[indices], clips.starts[indices] + is_coded * clips.version_length
        offsets = (self.draw_uniform(count) * lengths).long()
        order = self.draw_uniform(count)[:, 0].argsort()
        spectra = torch.zeros(count, length // 2 + 1, dtype=torch.complex64, device=self.device)
        labels = indices[:, 0] * speed_count
        for speed_index, numerator in enumerate(speed_numerators[:count]):
            rows = order[speed_index::speed_count]
            positions = torch.arange(length * numerator // SPEED_DENOMINATOR, device=self.device)
            crops = clips.samples[starts[rows] + (offsets[rows] + positions) % lengths[rows]]
            resampled = torch.fft.rfft(crops / STORED_RMS)[:, : length // 2 + 1]
            spectra[rows, : resampled.shape[1]] = resampled
            labels[rows] += speed_index
        return spectra, labels

    def _draw_noise(self, count: int, length: int) -> Tensor:
        """Draw (count, length) of equalized noise with unit power, some of it the sum of two clips."""
        is_coded = torch.zeros(count, 1, dtype=torch.bool, device=self.device)
        spectra, _ = self._draw_crops(self._noise, is_coded, length, NOISE_SPEED_NUMERATORS)
        second_gains = self.draw_uniform(count) * (self.draw_uniform(count) < SECOND_NOISE_PROBABILITY)
        spectra = (spectra + second_gains * spectra.roll(1, 0)) * self._draw_equalizers(
            count, length, NOISE_EQUALIZER_DB
        )
        return normalize_power(torch.fft.irfft(spectra), floor=1e-3)

    def _draw_noise_gains(self, count: int, snr_range_db: tuple[float, float]) -> Tensor:
        is_noisy = self.draw_uniform(count) < NOISE_PROBABILITY
        loud_db, quiet_db = self.draw_uniform(count, *snr_range_db), self.draw_uniform(count, *QUIET_SNR_RANGE_DB)
        return 10 ** (-torch.where(is_noisy, loud_db, quiet_db) / 20)

    def _draw_equalizers(self, count: int, length: int, deviation_db: float) -> Tensor:
        """Draw smooth gains, (count, length // 2 + 1): sums of cosines on a warped frequency axis."""
        warped = torch.log1p(torch.linspace(0, 20, length // 2 + 1, device=self.device)) / math.log(21)
        orders = torch.arange(1, EQUALIZER_TERM_COUNT + 1, device=self.device)[:, None]
        terms = torch.randn(count, EQUALIZER_TERM_COUNT, device=self.device, generator=self._generator)
        gains_db = terms * self.draw_uniform(count, 0, deviation_db) @ ((math.pi * orders * warped).cos() / orders**0.8)
        return 10 ** (gains_db / 20)

    def _draw_room_responses(self, count: int, length: int) -> Tensor:
        """Draw transfer functions, (count, length // 2 + 1): a measured room with a rescaled tail, or 1."""
        responses = self._rooms[self._draw_indices(len(self._rooms), count), :length]
        is_tail = torch.arange(responses.shape[1], device=self.device) > SAMPLE_RATE_HZ // 200
        responses = responses * torch.where(is_tail, self._draw_log_uniform(count, 0.5, 3), 1)
        return torch.where(self.draw_uniform(count) < ROOM_PROBABILITY, torch.fft.rfft(responses, length), 1)

    def _draw_filters(self, count: int, length: int, is_telephone: Tensor) -> Tensor:
        """Draw gains, (count, length // 2 + 1): a measured microphone, an equalizer, and band limits."""
        microphones = torch.fft.rfft(self._microphones[self._draw_indices(len(self._microphones), count)], length)
        gains = torch.where(self.draw_uniform(count) < MICROPHONE_PROBABILITY, microphones.abs(), 1)
        frequencies_hz = torch.linspace(1, SAMPLE_RATE_HZ / 2, length // 2 + 1, device=self.device)
        has_low_pass = self.draw_uniform(count) < LOW_PASS_PROBABILITY
        high_hz = torch.where(has_low_pass, self.draw_uniform(count, 3800, 7600), 2.0 * SAMPLE_RATE_HZ)
        high_hz = torch.where(is_telephone, self.draw_uniform(count, 3200, 3900), high_hz)
        has_high_pass = self.draw_uniform(count) < torch.where(is_telephone, 0.7, HIGH_PASS_PROBABILITY)
        low_hz = torch.where(is_telephone, self.draw_uniform(count, 200, 350), self.draw_uniform(count, 40, 200))
        low_pass = 1 + (frequencies_hz / high_hz) ** self.draw_uniform(count, 16, 80)
        high_pass = 1 + (low_hz * has_high_pass / frequencies_hz) ** self.draw_uniform(count, 2, 10)
        return gains * (low_pass * high_pass).rsqrt() * self._draw_equalizers(count, length, SPEECH_EQUALIZER_DB)

    def _draw_gates(self, count: int, length: int) -> Tensor:
        """Draw (count, length) gains from 0 to 1 that open one interval or its complement. Some are always open."""
        half_widths = self._draw_log_uniform(count, 0.12, 2.0) * SAMPLE_RATE_HZ
        distances = (torch.arange(length, device=self.device) - self.draw_uniform(count, 0.2, 0.8) * length).abs()
        gates = ((half_widths - distances) / self._draw_log_uniform(count, 80, 800)).clamp(0, 1)
        draws = self.draw_uniform(count)
        gates = torch.where((draws < 0.2) & (half_widths < length / 4), 1 - gates, gates)
        return torch.where(draws > 0.65, 1, gates)

    def _clip_peaks(self, waveforms: Tensor) -> Tensor:
        """Clip some rows, which have about unit power."""
        count = len(waveforms)
        limits = torch.where(self.draw_uniform(count) < CLIPPING_PROBABILITY, self.draw_uniform(count, 1, 4), math.inf)
        return waveforms.clamp(-limits, limits)
