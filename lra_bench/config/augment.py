"""The keys under a task's `augment`."""

from dataclasses import dataclass

from lra_bench.errors import UserError


@dataclass
class Augment:
    crop: int = 0
    flip: bool = False
    shift: int = 0
    gain: float = 0.0
    noise: float = 0.0

    def check(self, input_kind: str) -> None:
        if (self.crop or self.flip) and input_kind != "pixels":
            raise UserError("augment.crop and augment.flip are for images.")
