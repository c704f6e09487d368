"""What a sweep tells the reports about itself, in `OUT/_sweeps/NUMBER-NAME/study.json`."""

import dataclasses
import math
from dataclasses import dataclass, field
from pathlib import Path

from lra_bench.files import write_json
from lra_bench.runs.stored import read_stored

FILE_NAME = "study.json"
_FORMAT_VERSION = 1


@dataclass
class TunedKey:
    """A key of the `tune` section. One that is drawn from a range has bounds, and a list of choices has none."""

    key: str
    low: float | None = None
    high: float | None = None
    is_logarithmic: bool = False

    def position(self, value: float) -> float | None:
        """Where a value lies in the range, from 0 to 1."""
        if self.low is None or self.high is None or not self.low <= value <= self.high or self.low == self.high:
            return None
        if self.is_logarithmic and self.low > 0:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


@dataclass
class StudyOutline:
    name: str
    description: str = ""
    runs: list[str] = field(default_factory=list)  # The names of those that `tuned` and `cell_keys` hold for.
    tuned: list[TunedKey] = field(default_factory=list)
    cell_keys: list[str] = field(default_factory=list)  # In a tuned study, the keys that tell its cells apart.


def write_outline(outline: StudyOutline, launch_folder: Path) -> None:
    write_json(launch_folder / FILE_NAME, {"format_version": _FORMAT_VERSION, **dataclasses.asdict(outline)})


def read_outline(launch_folder: Path) -> StudyOutline | None:
    remedy = "Delete that file: a report then chooses among the study's runs as among any others."
    return read_stored(StudyOutline, launch_folder / FILE_NAME, _FORMAT_VERSION, remedy)
