"""Images and series as steps of real values."""

from typing import Any

import numpy as np
from PIL import Image

from lra_bench.config import task_schema as schema
from lra_bench.config.task_schema import MAX_LENGTH, as_list
from lra_bench.data.encoders.base import Encoder, cut
from lra_bench.errors import UserError


def _numbers(value: Any) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            values = np.asarray(value).astype("<f4", casting="same_kind")
    except (TypeError, ValueError) as error:
        raise UserError("the input must be real numbers, with the same count at every step.") from error
    if not np.isfinite(values).all():
        raise UserError("the input has a NaN or an infinite value. Fill it in or remove it.")
    return values


class _RealEncoder(Encoder):
    def _set_channels(self, channels: int, spec: schema.Pixels | schema.Series) -> None:
        self.channels = channels
        for key in ("mean", "std"):
            values = [float(value) for value in as_list(getattr(spec, key))]
            if len(values) not in (1, channels):
                raise UserError(f"the input has {channels} channel(s), and input.{key} has {len(values)} values.")
            setattr(self, key, values * (channels // len(values)))

    def encode(self, clipped: bytes) -> np.ndarray:
        return np.frombuffer(clipped, self.dtype).reshape(-1, self.channels or 1)


class SampleEncoder(_RealEncoder):
    dtype = np.dtype("<f4")

    def __init__(self, spec: schema.Series) -> None:
        self._spec = spec

    def clip(self, value: Any) -> tuple[bytes, bool]:
        values = _numbers(value)
        if values.ndim not in (1, 2):
            raise UserError(f"a series must be (length) or (length, channels), and this one is {values.shape}.")
        values, truncated = cut(values, self._spec.max_length)
        channels = values[0].size
        if self.channels is None:
            self._set_channels(channels, self._spec)
        if channels != self.channels or not channels:
            raise UserError(f"the series has {channels} channel(s), and the first had {self.channels}.")
        return values.tobytes(), truncated


def bit_reversal(length: int) -> np.ndarray:
    """The numbers below `length`, in the order that counting with reversed bits meets them."""
    order = np.zeros(1, np.int64)
    while len(order) < length:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order[order < length]


class PixelEncoder(_RealEncoder):
    def __init__(self, spec: schema.Pixels) -> None:
        self._spec = spec
        self._order: np.ndarray | slice = slice(None)

    def clip(self, value: Any) -> tuple[bytes, bool]:
        pixels = self.pixels(value)
        if self.image_shape is None:
            self._adopt(pixels.shape)
        if pixels.shape != self.image_shape:
            raise UserError(
                f"the image is {pixels.shape} in height, width and channels, and the first was "
                f"{self.image_shape}. Set input.resize: [height, width], or input.color: gray or rgb."
            )
        return pixels.reshape(-1, pixels.shape[2])[self._order].tobytes(), False

    def pixels(self, value: Any) -> np.ndarray:
        """uint8 (height, width, channels), in the task's colour and size."""
        return self._converted(value if isinstance(value, Image.Image) else self._levels(value))

    def _adopt(self, shape: tuple[int, ...]) -> None:
        length = shape[0] * shape[1]
        if not 0 < length <= MAX_LENGTH:
            raise UserError(f"the image has {length:,} pixels; the limit is {MAX_LENGTH:,}. Set input.resize.")
        self.image_shape = shape
        self._set_channels(shape[2], self._spec)
        if self._spec.order == "bit-reversal":
            self._order = bit_reversal(length)

    @staticmethod
    def _levels(value: Any) -> np.ndarray:
        if not (isinstance(value, np.ndarray) and value.dtype == np.uint8):
            value = _numbers(value)
            if (value != value.clip(0, 255).round()).any():
                raise UserError("pixels must be whole numbers from 0 to 255. Use input.kind: series for others.")
        if not 1 <= value.ndim <= 3 or (value.ndim == 3 and value.shape[2] > 4):
            raise UserError(f"an image must be (height, width) or (height, width, channels), not {value.shape}.")
        return np.atleast_2d(value.astype(np.uint8, copy=False))

    def _converted(self, image: Image.Image | np.ndarray) -> np.ndarray:
        """(height, width, channels), through Pillow as in torchvision's transforms."""
        color, size = self._spec.color, self._spec.resize
        if isinstance(image, np.ndarray):
            if color is None and size is None:
                return np.atleast_3d(image)
            image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
        if image.mode.startswith(("I", "F")):
            raise UserError("the image has more than 8 bits a pixel. Convert it, or supply arrays as a series.")
        if image.mode in ("LA", "RGBA"):
            *colors, alpha = np.ptp(np.asarray(image), axis=(0, 1))
            if alpha and not any(colors):
                raise UserError("the image is drawn only in its transparency, which is not read. Give it a background.")
        is_gray = color == "gray" if color else image.mode in ("1", "L", "LA")
        image = image.convert("L" if is_gray else "RGB")
        if size is not None:
            image = image.resize((size[1], size[0]), Image.Resampling.BILINEAR)
        return np.atleast_3d(np.asarray(image))
