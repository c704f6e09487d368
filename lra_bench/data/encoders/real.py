"""Series as steps of real values, and what images and audio share with them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lra_bench.config import task_schema as schema
from lra_bench.config.task_schema import MAX_STEPS, as_list
from lra_bench.data.encoders.base import Encoder, cut
from lra_bench.data.statistics import mean_and_deviation
from lra_bench.errors import UserError

# Values this many deviations from zero keep fewer than four digits of their variation in float32.
_FAR_FROM_ZERO = 2**12
_LARGEST = float(np.finfo(np.float32).max)


def numbers(value: Any) -> np.ndarray:
    """As float64."""
    try:
        return np.asarray(value).astype("<f8", casting="same_kind")
    except (TypeError, ValueError) as error:
        raise UserError("the input must be real numbers, with the same count at every step.") from error


def require_finite(values: np.ndarray) -> None:
    if not (np.abs(values) <= _LARGEST).all():
        raise UserError(
            "the input has a NaN or an infinite value. Fill it in or remove it. A series may end in NaNs, and "
            "'input.missing: previous' fills its gaps."
        )


class RealEncoder(Encoder):
    def _set_channels(self, channels: int, spec: schema.Pixels | schema.Series) -> None:
        self.channels = channels
        for key in ("mean", "std"):
            values = [float(value) for value in as_list(getattr(spec, key))]
            if len(values) not in (1, channels):
                raise UserError(f"the input has {channels} channel(s), and input.{key} has {len(values)} values.")
            setattr(self, key, values * (channels // len(values)))


class SampleEncoder(RealEncoder):
    """`whole` keeps a series that is to be cut into windows, and so may be far longer than any example."""

    clipped_dtype: np.dtype = np.dtype("<f8")

    def __init__(self, spec: schema.Series, whole: bool = False) -> None:
        self._spec, self._whole = spec, whole

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        is_far = (np.abs(self.mean or 0) > _FAR_FROM_ZERO * np.array(self.std or 1)).any()
        return np.dtype("<f8" if is_far else "<f4")

    def steps(self, value: Any) -> int:
        return len(self._oriented(value))

    def clip(self, value: Any) -> tuple[bytes, bool]:
        values = self._oriented(value)
        known = np.flatnonzero(~np.isnan(values).all(axis=1))
        values = values[: known[-1] + 1] if len(known) else values  # NaNs at the end are padding.
        if self._spec.missing == "previous":
            values = _filled(values)
        require_finite(values)
        if self._whole and len(values) > MAX_STEPS:
            raise UserError(f"the series is longer than the limit of {MAX_STEPS:,} steps. Divide it.")
        values, truncated = cut(values, MAX_STEPS if self._whole else self._spec.max_length)
        channels = values.shape[1]
        if self.channels is None:
            self._set_channels(channels, self._spec)
        if channels != self.channels or not channels:
            raise UserError(f"the series has {channels} channel(s), and the first had {self.channels}.")
        return values.tobytes(), truncated

    def _oriented(self, value: Any) -> np.ndarray:
        """(length, channels)"""
        values = numbers(value)
        if values.ndim not in (1, 2):
            raise UserError(f"a series must be (length) or (length, channels), and this one is {values.shape}.")
        if values.ndim == 1:
            return values[:, None]
        return values.T if self._spec.channels_first else values

    def fit(self, training: Iterable[bytes]) -> None:
        mean, std = mean_and_deviation(map(self._unpacked, training))
        if self._spec.standardize:
            self.mean, self.std = mean, std
        elif (np.abs(np.subtract(mean, self.mean or 0)) > _FAR_FROM_ZERO * np.array(std)).any():
            self.notes = (
                "The inputs lie so far from zero that float32 loses most of their variation. Set input.standardize: "
                "true, or input.mean.",
            )

    def encode(self, clipped: bytes) -> np.ndarray:
        return self._unpacked(clipped).astype(self.dtype)

    def _unpacked(self, clipped: bytes) -> np.ndarray:
        return np.frombuffer(clipped, self.clipped_dtype).reshape(-1, self.channels or 1)


def _filled(values: np.ndarray) -> np.ndarray:
    """Each NaN takes the last known value of its channel or, at the start, the first."""
    import pandas as pd

    return pd.DataFrame(values).ffill().bfill().to_numpy()
