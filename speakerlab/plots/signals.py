"""Figures of waveforms, spectra and filter banks."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from speakerlab.audio.sound import SAMPLE_RATE_HZ, Sound
from speakerlab.features.cepstra import Cepstra
from speakerlab.plots.labels import capitalize_first
from speakerlab.plots.style import BLUE, GREY, ORANGE, RED, create_figure


def plot_waveform(ax: Axes, sound: Sound) -> None:
    """Plot the samples of `sound` against time in seconds."""
    ax.plot(np.arange(len(sound.samples)) / SAMPLE_RATE_HZ, sound.samples, lw=0.4, rasterized=True)
    ax.set(ylabel="Amplitude", xlim=(0, sound.duration_s))


def plot_frames(ax: Axes, values: np.ndarray, duration_s: float, label: str, unit: str = "dB", **options: Any) -> None:
    """Plot features as an image over time, with a color bar.

    Parameters
    ----------
    ax : Axes
    values : ndarray of shape (n_frames, n_features)
        Features are numbered from 1 on the y axis.
    duration_s : float
        Duration of all frames, in seconds.
    label, unit : str
        Labels of the y axis and of the color bar.
    **options
        Passed to `Axes.imshow`.
    """
    options.setdefault("extent", (0, duration_s, 0.5, values.shape[1] + 0.5))
    image = ax.imshow(values.T, origin="lower", aspect="auto", **options)
    ax.figure.colorbar(image, ax=ax, label=unit, pad=0.01, aspect=10)
    ax.set_ylabel(capitalize_first(label))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))


def plot_spectrogram(sound: Sound, levels_db: np.ndarray, is_speech: np.ndarray, nyquist_khz: float) -> Figure:
    """Plot a waveform above its spectrogram.

    Parameters
    ----------
    sound : Sound
    levels_db : ndarray of shape (n_frames, n_bins)
    is_speech : ndarray of bool, shape (n_frames,)
        Frames to shade in the waveform.
    nyquist_khz : float
        Frequency of the last bin.
    """
    figure, (top, bottom) = create_figure(2, 1, (7, 3.8), sharex=True, height_ratios=[1, 2])
    plot_waveform(top, sound)
    times_s = np.linspace(0, sound.duration_s, len(is_speech))
    top.fill_between(
        times_s, *top.get_ylim(), where=list(is_speech), color=ORANGE, alpha=0.25, lw=0, label="Speech frames"
    )
    top.legend(loc="lower right", bbox_to_anchor=(1, 0.95))
    plot_frames(bottom, levels_db, sound.duration_s, "Frequency (kHz)", extent=(0, sound.duration_s, 0, nyquist_khz))
    bottom.set_xlabel("Time (s)")
    return figure


def plot_liftering(
    level_db: np.ndarray, envelope_db: np.ndarray, cepstrum: np.ndarray, cutoff: int, sample_rate_hz: int
) -> Figure:
    """Plot one frame's log spectrum and envelope beside its cepstrum.

    Parameters
    ----------
    level_db, envelope_db : ndarray of shape (n_fft // 2 + 1,)
    cepstrum : ndarray of shape (n_fft,)
    cutoff : int
        Highest quefrency in the envelope, in samples.
    sample_rate_hz : int
    """
    figure, (left, right) = create_figure(1, 2, (7, 2.7))
    bins_khz = np.fft.rfftfreq(len(cepstrum), 1000 / sample_rate_hz)
    left.plot(bins_khz, level_db, color=GREY, lw=0.8, label="Spectrum")
    left.plot(bins_khz, envelope_db, color=RED, label="Envelope")
    left.set(xlabel="Frequency (kHz)", ylabel="Level (dB)")
    left.legend(loc="upper right")
    right.axvspan(0, cutoff, color=RED, alpha=0.15, lw=0, label="Kept in the envelope")
    right.plot(np.arange(1, len(level_db)), cepstrum[1 : len(level_db)], color=BLUE, lw=1)
    right.set(xlabel="Quefrency (samples)", ylabel="Cepstrum (dB)", xlim=(0, len(level_db) - 1))
    right.legend(loc="upper right")
    return figure


def plot_filter_bank(ax: Axes, front_end: Cepstra) -> None:
    """Plot the gain of each filter of `front_end` against frequency in kHz."""
    bins_khz = np.fft.rfftfreq(front_end.n_fft, 1000 / front_end.sample_rate_hz)
    ax.plot(bins_khz, front_end.bank.T, color=BLUE, lw=0.7)
    ax.set(ylabel="Gain", yticks=[0, 1], title=front_end.scale.replace("inverted", "inverted mel").capitalize())
