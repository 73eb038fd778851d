"""A stack of convolutions in NumPy: the frame encoder of the embedding network and of the voice detector."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from speakerlab._utils.errors import InputError

#: Elements of the patch matrix built at once, so that it stays in the processor's cache.
PATCH_BLOCK_SIZE = 1 << 17
#: Bounds the strides, dilations and residual spans that a file can ask for.
MAX_GEOMETRY_VALUE = 64


class Convolution(NamedTuple):
    """A zero-padded convolution over time and frequency, then an optional residual connection, then a ReLU."""

    weight: np.ndarray  #: (time taps, frequency taps, input channels, output channels)
    bias: np.ndarray  #: (output channels,)
    time_stride: int
    frequency_stride: int
    time_dilation: int
    residual_span: int  #: 1 adds this layer's input, 2 the previous layer's input, and 0 nothing


def read_array(arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """Return ``arrays[name]`` as float32. None in `shape` matches any positive length.

    Raises
    ------
    InputError
        If the array is missing, has another shape, or is not finite.
    """
    if name not in arrays:
        raise InputError(f"the network has no array {name!r}")
    array = np.asarray(arrays[name], np.float32)
    if array.ndim != len(shape) or not array.size or any(n not in (None, m) for n, m in zip(shape, array.shape)):
        raise InputError(f"the network's array {name!r} has shape {array.shape}; expected {shape}")
    if not np.isfinite(array).all():
        raise InputError(f"the network's array {name!r} is not finite")
    return array


def convolve(inputs: np.ndarray, layer: Convolution) -> np.ndarray:
    """Apply the weights and bias of `layer` to `inputs`, of shape (n_frames, n_bands, n_channels).

    Returns
    -------
    outputs : ndarray of shape (ceil(n_frames / time_stride), ceil(n_bands / frequency_stride), n_outputs)
    """
    time_taps, frequency_taps, _, output_count = layer.weight.shape
    frame_count, band_count, channel_count = inputs.shape
    time_pad, frequency_pad = time_taps // 2 * layer.time_dilation, frequency_taps // 2
    padded = np.ascontiguousarray(inputs, np.float32)
    if time_pad or frequency_pad:
        padded = np.zeros((frame_count + 2 * time_pad, band_count + 2 * frequency_pad, channel_count), np.float32)
        padded[time_pad : time_pad + frame_count, frequency_pad : frequency_pad + band_count] = inputs
    # The constructor checks the bounds, and is ten times as fast as `sliding_window_view`.
    frame_step, band_step, channel_step = padded.strides
    shape = -(-frame_count // layer.time_stride), -(-band_count // layer.frequency_stride), *layer.weight.shape[:3]
    patch_steps = frame_step * layer.time_dilation, band_step, channel_step
    steps = frame_step * layer.time_stride, band_step * layer.frequency_stride, *patch_steps
    patches = np.ndarray(shape, np.float32, padded, strides=steps)
    matrix = layer.weight.reshape(-1, output_count)
    outputs = np.empty((*patches.shape[:2], output_count), np.float32)
    block_length = max(1, PATCH_BLOCK_SIZE // patches[0].size)
    for start in range(0, len(patches), block_length):
        block = patches[start : start + block_length]
        if channel_count == 1:  # the copy is several times faster along the bands than along a few taps
            block = np.ascontiguousarray(block.transpose(2, 3, 4, 0, 1)).reshape(len(matrix), -1).T
        else:
            block = np.ascontiguousarray(block).reshape(-1, len(matrix))
        np.matmul(block, matrix, out=outputs[start : start + block_length].reshape(-1, output_count))
    outputs += layer.bias[None].repeat(outputs.shape[1], axis=0)  # so that the inner loop spans all bands
    return outputs


class FrameEncoder:
    """Convolutions from a spectrogram to one vector for each subsampled frame.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        ``encoder/I/weight``, ``encoder/I/bias`` and ``encoder/I/geometry`` (the last four fields of `Convolution`)
        for I = 0, 1, ... A layer with one frequency tap takes all bands as channels, and so is a time-delay layer.
    band_count : int
        Bands of the input.

    Attributes
    ----------
    channel_count : int
        Length of an output vector.
    time_stride : int
        Input frames for each output frame.
    context_frame_count : int
        Input frames on each side that an output frame depends on.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], band_count: int) -> None:
        self.layers: list[Convolution] = []
        self.time_stride, self.context_frame_count = 1, 0
        shapes = [(1, band_count, 1)]  # each layer's input: time stride, bands, channels
        while not self.layers or f"encoder/{len(self.layers)}/weight" in arrays:
            prefix = f"encoder/{len(self.layers)}"
            weight = read_array(arrays, f"{prefix}/weight", (None,) * 4)
            bias = read_array(arrays, f"{prefix}/bias", weight.shape[3:])
            geometry = [int(value) for value in read_array(arrays, f"{prefix}/geometry", (4,))]
            layer = Convolution(weight, bias, *geometry)
            time_taps, frequency_taps, input_count, output_count = weight.shape
            _, bands, channels = shapes[-1]
            if frequency_taps == 1:
                bands, channels = 1, bands * channels
            if min(geometry[:3]) < 1 or max(geometry) > MAX_GEOMETRY_VALUE or not 0 <= geometry[3] <= len(shapes):
                raise InputError(f"the network's array '{prefix}/geometry' is out of range: {geometry}")
            if input_count != channels or time_taps * frequency_taps % 2 == 0:
                raise InputError(f"'{prefix}/weight' has shape {weight.shape}; expected odd taps and {channels} inputs")
            self.context_frame_count += time_taps // 2 * layer.time_dilation * self.time_stride
            self.time_stride *= layer.time_stride
            shape = (self.time_stride, -(-bands // layer.frequency_stride), output_count)
            if layer.residual_span and shapes[-layer.residual_span] != shape:
                raise InputError(f"the residual connection of {prefix!r} joins layers of different shapes")
            shapes.append(shape)
            self.layers.append(layer)
        self.channel_count = shapes[-1][1] * shapes[-1][2]

    def encode_frames(self, features: np.ndarray) -> np.ndarray:
        """Map (n_frames, n_bands) to (ceil(n_frames / time_stride), channel_count)."""
        activations = [features[:, :, None]]
        for layer in self.layers:
            inputs = activations[-1]
            outputs = convolve(inputs.reshape(len(inputs), 1, -1) if layer.weight.shape[1] == 1 else inputs, layer)
            if layer.residual_span:
                outputs += activations[-layer.residual_span]
            zeros = np.zeros(outputs.shape[1:], np.float32)  # np.maximum is three times slower with a scalar 0
            activations.append(np.maximum(outputs, zeros, out=outputs))
        return activations[-1].reshape(-1, self.channel_count)
