"""From a text, an image or a series to the sequence that a model reads.

An encoder works in two passes, because a vocabulary is known only once the training split is. `clip` checks
an input and cuts it to length, as bytes that can wait on disk; `encode` turns those into ids or values.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image

from lra_bench.config import task_schema as schema
from lra_bench.config.task_schema import MAX_LENGTH, as_list
from lra_bench.errors import UserError
from lra_bench.imports import import_object

SPECIAL_TOKENS = ("<pad>", "<unk>", "<eos>")
_UNKNOWN, _END = 1, 2
_TOKEN_SEPARATOR = "\x1f"


class Encoder:
    dtype: np.dtype = np.dtype("u1")
    vocab_size: int | None = None
    vocabulary: list[str] | None = None
    channels: int | None = None
    mean: list[float] | None = None
    std: list[float] | None = None

    def clip(self, value: Any) -> tuple[bytes, bool]:
        """The part that is kept, and whether any was cut off."""
        raise NotImplementedError

    def fit(self, training: Iterable[bytes]) -> None:
        """Called between the passes, with the clipped training inputs."""

    def encode(self, clipped: bytes) -> np.ndarray:
        """(length,) ids or (length, channels) values, of type `dtype`."""
        raise NotImplementedError


def _cut(sequence: Any, limit: int | None) -> tuple[Any, bool]:
    if len(sequence) == 0:
        raise UserError("the input is empty. Fill it in or remove it.")
    if limit is None and len(sequence) > MAX_LENGTH:
        raise UserError(f"the input is longer than the limit of {MAX_LENGTH:,} steps. Set input.max_length.")
    return sequence[:limit], limit is not None and len(sequence) > limit


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise UserError(f"the input is {type(value).__name__}, not text. Choose another input.kind.")
    return value


def _numbers(value: Any) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            values = np.asarray(value).astype("<f4", casting="same_kind")
    except (TypeError, ValueError) as error:
        raise UserError("the input must be real numbers, with the same count at every step.") from error
    if not np.isfinite(values).all():
        raise UserError("the input has a NaN or an infinite value. Fill it in or remove it.")
    return values


class ByteEncoder(Encoder):
    """UTF-8 bytes, shifted by one so that 0 pads."""

    dtype = np.dtype("<u2")
    vocab_size = 257

    def __init__(self, spec: schema.Bytes) -> None:
        self._limit = spec.max_length

    def clip(self, value: Any) -> tuple[bytes, bool]:
        return _cut(value if isinstance(value, bytes) else _text(value).encode(), self._limit)

    def encode(self, clipped: bytes) -> np.ndarray:
        return np.frombuffer(clipped, np.uint8).astype(self.dtype) + 1


class _VocabularyEncoder(Encoder):
    """Ids as in S4: the special tokens, then the training symbols by falling frequency."""

    def __init__(self, spec: schema.Characters) -> None:
        self._spec = spec
        self._limit = spec.max_length and spec.max_length - spec.end_token

    def _assign_ids(self, counts: dict[str, int]) -> dict[str, int]:
        common = [symbol for symbol, count in counts.items() if count >= self._spec.min_count]
        common.sort(key=lambda symbol: (-counts[symbol], symbol))
        self.vocabulary = [*SPECIAL_TOKENS, *common]
        self.vocab_size = len(self.vocabulary)
        self.dtype = np.min_scalar_type(self.vocab_size - 1).newbyteorder("<")
        return {symbol: index for index, symbol in enumerate(common, len(SPECIAL_TOKENS))}

    def _ended(self, ids: np.ndarray) -> np.ndarray:
        return np.append(ids, self.dtype.type(_END)) if self._spec.end_token else ids


def _code_points(clipped: bytes) -> np.ndarray:
    return np.frombuffer(clipped.decode().encode("utf-32-le"), "<u4")


class CharacterEncoder(_VocabularyEncoder):
    _CODE_POINTS = 0x110000

    def clip(self, value: Any) -> tuple[bytes, bool]:
        text, truncated = _cut(_text(value), self._limit)
        return text.encode(), truncated

    def fit(self, training: Iterable[bytes]) -> None:
        counts = np.zeros(self._CODE_POINTS, np.int64)
        for clipped in training:
            found = np.bincount(_code_points(clipped))
            counts[: len(found)] += found
        ids = self._assign_ids({chr(point): int(counts[point]) for point in np.flatnonzero(counts)})
        self._ids = np.full(self._CODE_POINTS, _UNKNOWN, self.dtype)
        self._ids[[ord(character) for character in ids]] = list(ids.values())

    def encode(self, clipped: bytes) -> np.ndarray:
        return self._ended(self._ids.take(_code_points(clipped)))


class TokenEncoder(_VocabularyEncoder):
    def __init__(self, spec: schema.Tokens) -> None:
        super().__init__(spec)
        self._tokenize: Callable[[str], Any] | None = (
            import_object(spec.tokenizer) if spec.tokenizer else None
        )

    def clip(self, value: Any) -> tuple[bytes, bool]:
        tokens, truncated = _cut(self._tokens(value), self._limit)
        joined = _TOKEN_SEPARATOR.join(tokens)
        if joined.count(_TOKEN_SEPARATOR) >= len(tokens):
            raise UserError("a token holds the control character U+001F. Remove it.")
        return joined.encode(), truncated

    def _tokens(self, value: Any) -> list[str]:
        if isinstance(value, str) and self._tokenize is None:
            return value.split()
        tokens = np.asarray(
            list(self._tokenize(value)) if self._tokenize and isinstance(value, str) else value
        )
        if tokens.ndim != 1 or (tokens.size and tokens.dtype.kind not in "iuU"):
            raise UserError("tokens must be a text, or a flat list of words or whole numbers.")
        return list(map(str, tokens.tolist()))

    def fit(self, training: Iterable[bytes]) -> None:
        counts: Counter[str] = Counter()
        for clipped in training:
            counts.update(clipped.decode().split(_TOKEN_SEPARATOR))
        self._ids = self._assign_ids(counts)

    def encode(self, clipped: bytes) -> np.ndarray:
        ids = [self._ids.get(token, _UNKNOWN) for token in clipped.decode().split(_TOKEN_SEPARATOR)]
        return self._ended(np.array(ids, self.dtype))


class _RealEncoder(Encoder):
    def _set_channels(self, channels: int, spec: schema.Pixels | schema.Series) -> None:
        self.channels = channels
        for key in ("mean", "std"):
            values = [float(value) for value in as_list(getattr(spec, key))]
            if len(values) not in (1, channels):
                raise UserError(
                    f"the input has {channels} channel(s), and input.{key} has {len(values)} values."
                )
            setattr(self, key, values * (channels // len(values)))

    def encode(self, clipped: bytes) -> np.ndarray:
        return np.frombuffer(clipped, self.dtype).reshape(-1, self.channels or 1)


class SeriesEncoder(_RealEncoder):
    dtype = np.dtype("<f4")

    def __init__(self, spec: schema.Series) -> None:
        self._spec = spec

    def clip(self, value: Any) -> tuple[bytes, bool]:
        values = _numbers(value)
        if values.ndim not in (1, 2):
            raise UserError(
                f"a series must be (length) or (length, channels), and this one is {values.shape}."
            )
        values, truncated = _cut(values, self._spec.max_length)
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
        self._shape: tuple[int, ...] | None = None
        self._order: np.ndarray | slice = slice(None)

    def clip(self, value: Any) -> tuple[bytes, bool]:
        pixels = self._converted(value if isinstance(value, Image.Image) else self._levels(value))
        if self._shape is None:
            self._adopt(pixels.shape)
        if pixels.shape != self._shape:
            raise UserError(
                f"the image is {pixels.shape} in height, width and channels, and the first was "
                f"{self._shape}. Set input.resize: [height, width], or input.color: gray or rgb."
            )
        return pixels.reshape(-1, pixels.shape[2])[self._order].tobytes(), False

    def _adopt(self, shape: tuple[int, ...]) -> None:
        length = shape[0] * shape[1]
        if not 0 < length <= MAX_LENGTH:
            raise UserError(
                f"the image has {length:,} pixels; the limit is {MAX_LENGTH:,}. Set input.resize."
            )
        self._shape = shape
        self._set_channels(shape[2], self._spec)
        if self._spec.order == "bit-reversal":
            self._order = bit_reversal(length)

    @staticmethod
    def _levels(value: Any) -> np.ndarray:
        if not (isinstance(value, np.ndarray) and value.dtype == np.uint8):
            value = _numbers(value)
            if (value != value.clip(0, 255).round()).any():
                raise UserError(
                    "pixels must be whole numbers from 0 to 255. Use input.kind: series for others."
                )
        if not 1 <= value.ndim <= 3 or (value.ndim == 3 and value.shape[2] > 4):
            raise UserError(
                f"an image must be (height, width) or (height, width, channels), not {value.shape}."
            )
        return np.atleast_2d(value.astype(np.uint8, copy=False))

    def _converted(self, image: Image.Image | np.ndarray) -> np.ndarray:
        """(height, width, channels), through Pillow as in torchvision's transforms."""
        color, size = self._spec.color, self._spec.resize
        if isinstance(image, np.ndarray):
            if color is None and size is None:
                return np.atleast_3d(image)
            image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
        if image.mode.startswith(("I", "F")):
            raise UserError(
                "the image has more than 8 bits a pixel. Convert it, or supply arrays as a series."
            )
        is_gray = color == "gray" if color else image.mode in ("1", "L", "LA")
        image = image.convert("L" if is_gray else "RGB")
        if size is not None:
            image = image.resize((size[1], size[0]), Image.Resampling.BILINEAR)
        return np.atleast_3d(np.asarray(image))


_ENCODERS: dict[str, Callable[[Any], Encoder]] = {
    "bytes": ByteEncoder,
    "characters": CharacterEncoder,
    "tokens": TokenEncoder,
    "pixels": PixelEncoder,
    "series": SeriesEncoder,
}


def encoder_for(spec: schema.Input) -> Encoder:
    return _ENCODERS[spec.kind](spec)
