"""From a text, an image or a series to the sequence that a model reads."""

from collections.abc import Callable
from typing import Any

from lra_bench.config import task_schema as schema
from lra_bench.data.encoders.base import Encoder
from lra_bench.data.encoders.real import PixelEncoder, SampleEncoder
from lra_bench.data.encoders.text import ByteEncoder, CharacterEncoder, WordEncoder

_ENCODERS: dict[str, Callable[[Any], Encoder]] = {
    "bytes": ByteEncoder,
    "characters": CharacterEncoder,
    "tokens": WordEncoder,
    "pixels": PixelEncoder,
    "series": SampleEncoder,
}


def encoder_for(spec: schema.Input) -> Encoder:
    return _ENCODERS[spec.kind](spec)
