"""Training batches augmented on precomputed mel power, for processors too slow to simulate every waveform."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from speakerlab.audio.sound import SAMPLE_RATE_HZ
from speakerlab.features.log_mel import BAND_COUNT, FFT_LENGTH, HOP_LENGTH, get_mel_weights, get_window
from speakerlab.recognition.training import batches
from speakerlab.recognition.training.config import CHANNEL_GROUP_SIZE, SPEED_DENOMINATOR, TrainingConfig
from speakerlab.recognition.training.data import RESPONSE_ONSET_LENGTH, STORED_RMS, TrainingData

BLOCK_FRAME_COUNT = 500
#: The pool of noise is this many blocks of this many crops.
NOISE_BLOCK_COUNT, NOISE_BLOCK_CROP_COUNT = 250, 8
NOISE_CROP_LENGTH = 320 * HOP_LENGTH


def compute_warped_mel_power(samples: np.ndarray, speed_numerators: tuple[int, ...]) -> Tensor:
    """Compute mel power with the frequency axis scaled by each speed, and the time axis unchanged.

    Parameters
    ----------
    samples : int16 ndarray of shape (n_versions, n_samples)
    speed_numerators : tuple of int

    Returns
    -------
    mel_power : bfloat16 Tensor of shape (n_speeds, n_versions, n_samples // HOP_LENGTH, n_bands)
    """
    weights, window = get_mel_weights(), torch.tensor(get_window())
    bins = np.arange(len(weights))
    warped = [np.interp(bins * n / SPEED_DENOMINATOR, bins, band) for n in speed_numerators for band in weights.T]
    warped_weights = torch.tensor(np.transpose(warped), dtype=torch.float32)
    frame_count = samples.shape[1] // HOP_LENGTH
    mel_power = torch.empty(len(speed_numerators), len(samples), frame_count, BAND_COUNT, dtype=torch.bfloat16)
    for start in range(0, frame_count, BLOCK_FRAME_COUNT):
        block = torch.tensor(samples[:, start * HOP_LENGTH : (start + BLOCK_FRAME_COUNT) * HOP_LENGTH]) / STORED_RMS
        power = batches.compute_power_spectra(block, window) @ warped_weights
        mel_power[:, :, start : start + BLOCK_FRAME_COUNT] = power.unflatten(2, (-1, BAND_COUNT)).movedim(2, 0)
    return mel_power


class SpectralBatchGenerator(batches.BatchGenerator):
    """Approximates the speaker batches of `BatchGenerator` at a small fraction of the cost.

    Speeds only scale the frequency axis, powers add without cross terms, and a room convolves each band's power with
    its own decay. The codec comes before the room and the noise, and there is no clipping.
    """

    def __init__(self, data: TrainingData, config: TrainingConfig, device: torch.device) -> None:
        super().__init__(data, config, device)
        self._speech_power = compute_warped_mel_power(data.speech.samples, config.speed_numerators).to(device)
        self._generator.manual_seed(config.seed)
        noise = (self._draw_noise(NOISE_BLOCK_CROP_COUNT, NOISE_CROP_LENGTH) for _ in range(NOISE_BLOCK_COUNT))
        self._noise_power = torch.cat([self._compute_mel_power(block).flatten(0, 1) for block in noise])
        white_noise = torch.randn(1, 60 * SAMPLE_RATE_HZ, device=device, generator=self._generator)
        white_power = self._compute_mel_power(white_noise)[0]
        self._fluctuations = white_power / white_power.mean(0)
        # The padding puts each response's peak at the center of frame 1.
        rooms = functional.pad(self._rooms, (3 * HOP_LENGTH // 2 - RESPONSE_ONSET_LENGTH, 0))
        decays = self._compute_mel_power(rooms)[:, 1:] + batches.POWER_FLOOR
        self._room_tails = decays / decays[:, :2].sum(1, keepdim=True)
        self._room_tails[:, :2] = 0  # the direct sound, to which the tail is relative

    def draw_speaker_batch(self, step: int, pitch_shift_fraction: float) -> tuple[Tensor, Tensor, Tensor]:
        """See `BatchGenerator.draw_speaker_batch`."""
        frame_count, count = self._start_step(step) // HOP_LENGTH, self.config.batch_size
        group_count, speed_count = count // CHANNEL_GROUP_SIZE, len(self._speech_power)
        groups = torch.arange(count, device=self.device) // CHANNEL_GROUP_SIZE
        frames = torch.arange(frame_count, device=self.device)
        speakers = torch.searchsorted(self._speech.cumulative_weights[:-1], self.draw_uniform(count))
        speeds = self._draw_indices(speed_count, count)[:, None]
        lengths, starts = self._speech.lengths[speakers] // HOP_LENGTH, self._speech.starts[speakers] // HOP_LENGTH
        positions = starts + ((self.draw_uniform(count) * lengths).long() + frames) % lengths
        is_narrow, is_coded = self._draw_bands(group_count)
        version_count, version_length = self._speech_power.shape[1:3]
        positions += (speeds * version_count + is_coded[groups]) * version_length
        power = functional.embedding(positions, self._speech_power.flatten(0, 2))
        power = self._shift_pitch(power.float(), pitch_shift_fraction)

        room_count = round(batches.ROOM_PROBABILITY * group_count)
        dry = power[: room_count * CHANNEL_GROUP_SIZE]
        if room_count:
            tails = self._room_tails[self._draw_indices(len(self._room_tails), room_count)]
            tails = torch.fft.rfft(tails * self._draw_log_uniform(room_count, 0.3, 6)[..., None], frame_count, dim=1)
            wet = torch.fft.irfft(torch.fft.rfft(dry, dim=1) * tails[groups[: len(dry)]], frame_count, dim=1)
            offsets = self._draw_indices(len(self._fluctuations) - frame_count, len(dry))[:, None]
            dry.addcmul_(wet.clamp_(min=0), functional.embedding(offsets + frames, self._fluctuations))

        crop_frame_count = NOISE_CROP_LENGTH // HOP_LENGTH
        crops = self._draw_indices(len(self._noise_power) // crop_frame_count, group_count)[groups, None]
        offsets = (self._draw_indices(crop_frame_count, count)[:, None] + frames) % crop_frame_count
        noise = functional.embedding(crops * crop_frame_count + offsets, self._noise_power)
        babble_count = round(batches.BABBLE_PROBABILITY * group_count) * CHANNEL_GROUP_SIZE
        talkers = self._draw_indices(count, babble_count * batches.BABBLE_SPEAKER_COUNT)
        noise[count - babble_count :] = power[talkers.view(-1, batches.BABBLE_SPEAKER_COUNT)].mean(1)
        power.addcmul_(noise, self._draw_noise_gains(group_count, batches.SNR_RANGE_DB).square()[groups, None])

        filters = self._draw_filters(group_count, FFT_LENGTH, is_coded)
        power *= (filters.square() @ self._mel_weights / self._mel_weights.sum(0))[groups, None]
        return power, is_narrow[groups, 0], (speakers * speed_count + speeds)[:, 0]

    def _compute_mel_power(self, waveforms: Tensor) -> Tensor:
        return batches.compute_power_spectra(waveforms, self._window) @ self._mel_weights
