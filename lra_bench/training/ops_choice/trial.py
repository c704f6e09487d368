"""Try one candidate in a process of its own, which a faulty kernel may crash or hang without harm to the run."""

import dataclasses
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from lra_bench.errors import UserError, describe
from lra_bench.ops import triton
from lra_bench.ops.backends import keops_failure
from lra_bench.ops.table import PREFERENCES
from lra_bench.training.ops_choice.workload import Workload

TIME_LIMIT = 420  # Seconds. All the candidates together must not outlast the 30 minutes that other ranks wait.
# The relative error allowed in the output and in each weight's gradient. A fault gives errors near one.
_TOLERANCES = {"32": (1e-3, 1e-2), "tf32": (1e-2, 5e-2), "bf16": (3e-2, 1e-1), "16": (1e-2, 5e-2)}
_CHECKED_LAYERS = 2  # More would add rounding error, and no other code.
_TIMED_STEPS = 5
_NEGLIGIBLE = 1e-2  # Of the median gradient. Some, such as that of a bias before a norm, are nothing but rounding.


@dataclass(frozen=True)
class Verdict:
    seconds: float | None = None  # Of a step, if the candidate passed
    failure: str | None = None
    is_wrong: bool = False  # It ran, and gave other numbers.


def try_apart(workload: Workload, candidate: str, device: torch.device) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        answer, log = Path(folder, "verdict.json"), Path(folder, "log")
        try:
            # Output goes to a file: a compiler's workers would hold a pipe open after their parent was killed.
            with log.open("wb") as output:
                process = subprocess.run(
                    [sys.executable, "-P", "-m", __name__],
                    input=pickle.dumps((workload, candidate, device, answer)),
                    stdout=output,
                    stderr=output,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    timeout=TIME_LIMIT,
                )
        except subprocess.TimeoutExpired:
            return Verdict(failure=f"no answer in {TIME_LIMIT} s")
        if not answer.exists():
            last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
            return Verdict(failure=f"its process ended with status {process.returncode}. {last_words}".strip())
        return Verdict(**json.loads(answer.read_bytes()))


def try_here(workload: Workload, candidate: str, device: torch.device) -> Verdict:
    try:
        if failure := _unavailable(candidate, device):
            return Verdict(failure=failure)
        if difference := _difference(workload, candidate, device):
            return Verdict(failure=difference, is_wrong=True)
        return Verdict(seconds=_seconds(workload, candidate, device))
    except Exception as error:  # A compiler, a driver and a full memory each fail in their own way.
        return Verdict(failure=describe(error).strip().partition("\n")[0])


def _unavailable(candidate: str, device: torch.device) -> str | None:
    """These would pass by falling back on other code."""
    if candidate == "keops":
        return keops_failure(device)
    return triton.failure(device) if "triton" in PREFERENCES[candidate] else None


def _difference(workload: Workload, candidate: str, device: torch.device) -> str | None:
    """How the candidate departs from plain torch in strict float32, in training or in evaluation."""
    layers = min(workload.model.n_layers, _CHECKED_LAYERS)
    shallow = workload.but(model=dataclasses.replace(workload.model, n_layers=layers))
    plain = shallow.but(precision="32", tf32=False, recompute=True)
    in_values, in_gradients = _TOLERANCES[
        "tf32" if workload.tf32 and workload.precision == "32" else workload.precision
    ]
    inputs, models = workload.inputs(device), (shallow.build(device), plain.build(device))
    for mode, is_training in (("training", True), ("evaluation", False)):
        actual, *actual_grads = shallow.step(models[0].train(is_training), candidate, *inputs)
        expected, *expected_grads = plain.step(models[1].train(is_training), "torch", *inputs)
        if not all(each.isfinite().all() for each in (expected, *expected_grads)):
            raise UserError("the model overflows as initialized, so there is nothing to compare with")
        if not (error := _error(actual, expected)) <= in_values:
            return f"its output in {mode} differs from plain torch's by {error:.1e}"
        floor = _NEGLIGIBLE * statistics.median([float(grad.norm()) for grad in expected_grads] or [0])
        names = (name for name, weight in models[0].named_parameters() if weight.requires_grad)
        for name, ours, theirs in zip(names, actual_grads, expected_grads, strict=False):
            if not (error := _error(ours, theirs, floor)) <= in_gradients:
                return f"its gradient of {name} differs from plain torch's by {error:.1e}"
    return None


def _error(actual: Tensor, expected: Tensor, floor: float = 0.0) -> float:
    return float((actual - expected).norm() / (expected.norm() + floor))


def _seconds(workload: Workload, candidate: str, device: torch.device) -> float:
    model, inputs, times = workload.build(device), workload.inputs(device), []
    for _ in range(1 + _TIMED_STEPS):
        start = time.perf_counter()
        workload.step(model, candidate, *inputs)[-1].sum().item()  # Waits for the device.
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def _serve() -> None:
    workload, candidate, device, answer = pickle.load(sys.stdin.buffer)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    answer.write_text(json.dumps(dataclasses.asdict(try_here(workload, candidate, device))))


if __name__ == "__main__":
    _serve()
