"""A run on disk: its folder, its record and its state. Training writes these; sweeps and reports read them."""

from lra_bench.runs.folder import RunFolder as RunFolder
from lra_bench.runs.record import Progress as Progress
from lra_bench.runs.record import RunRecord as RunRecord
from lra_bench.runs.states import State as State
