"""What a few steps of a run showed of its cost, for `sweep --estimate`."""

import dataclasses
from dataclasses import dataclass

from lra_bench.files import write_json
from lra_bench.runs.folder import RunFolder
from lra_bench.runs.stored import read_stored

FORMAT_VERSION = 1
_FILE = "measurement.json"


@dataclass
class Measurement:
    parameters: int
    steps_per_epoch: int
    setup_seconds: float  # Of each attempt, apart from its steps.
    step_seconds: float
    validation_seconds: float  # With the checkpoints that follow it.
    test_seconds: float
    memory_bytes: int  # As a record's peak: the GPU's tensors, or on a CPU the process.
    host_memory_bytes: int | None  # Of the process, beside a GPU.
    disk_bytes: int


def write_measurement(folder: RunFolder, measurement: Measurement) -> None:
    write_json(folder.path / _FILE, {"format_version": FORMAT_VERSION, **dataclasses.asdict(measurement)})


def read_measurement(folder: RunFolder) -> Measurement | None:
    return read_stored(Measurement, folder.path / _FILE, FORMAT_VERSION, remedy="Estimate again.")
