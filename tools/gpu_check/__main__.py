"""Run the stages that are left, and write `summary.md` after each."""

import json
import math
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from lra_bench.files import write_json, write_text
from tools.gpu_check.journal import Journal
from tools.gpu_check.stages import STAGE_SECONDS, STOP_SECONDS, Result, Stage, Turn, all_stages, check_device

EXIT_STATUS = {"passed": 0, "FAILED": 1, "unfinished": 3}
_LEAST_SECONDS = 60  # A stage with less would spend them on starting.


class Check:
    """The results so far, kept in `folder`."""

    def __init__(self, folder: Path, stages: dict[str, Stage], is_rehearsal: bool) -> None:
        self.folder, self.stages, self.is_rehearsal = folder, stages, is_rehearsal
        self._file = folder / "results.json"
        stored = json.loads(self._file.read_text())["stages"] if self._file.exists() else {}
        self.results = {name: Result(*stored.get(name, ["unfinished"])) for name in stages}

    @property
    def verdict(self) -> str:
        return next((verdict for verdict in ("unfinished", "FAILED") if self._having(verdict)), "passed")

    def run(self, deadline: float) -> None:
        """Failed stages are tried again only by a call that finds none unfinished, so they hold up no other."""
        for name in self._having("unfinished") or self._having("FAILED"):
            while (seconds := min(STAGE_SECONDS, deadline - time.monotonic())) >= _LEAST_SECONDS:
                started = time.monotonic()
                result = self.results[name] = self.stages[name](Turn(name, self.folder, seconds, self.is_rehearsal))
                print(f"{name:16}{result.verdict:12}{time.monotonic() - started:4.0f} s  {result.detail}", flush=True)
                self._save()
                if result.verdict != "unfinished":
                    break
        self._save()

    def _having(self, verdict: str) -> list[str]:
        return [name for name, result in self.results.items() if result.verdict == verdict]

    def _save(self) -> None:
        write_json(self._file, {"format_version": 1, "stages": self.results})
        title = "Rehearsal on a CPU, which says nothing of any GPU" if self.is_rehearsal else "GPU check"
        lines = [f"# {title}: {self.verdict}", "", "| Stage | Result | Detail |", "|---|---|---|"]
        lines += [f"| [{name}]({name}.log) | {' | '.join(result)} |" for name, result in self.results.items()]
        if failed := Journal(self.folder / "tests.jsonl").having("failed"):
            lines += ["", "## Failed tests", "", "See test-failures.log.", "", *(f"- `{test}`" for test in failed)]
        for name in ("device", *(name for name in self.stages if name.startswith(("doctor", "speed")))):
            if (log := self.folder / f"{name}.log").exists():
                lines += ["", f"## {name}", "", "```text", log.read_text(errors="replace").strip(), "```"]
        write_text(self.folder / "summary.md", "\n".join(lines) + "\n")


def main(
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("gpu-check"),
    minutes: Annotated[float, typer.Option(min=9, help="Stop within this long. The next call goes on.")] = math.inf,
    rehearse: Annotated[bool, typer.Option("--rehearse", help="Go through the stages on a CPU, small.")] = False,
) -> None:
    """Check this machine's GPUs. The same command goes on where it stopped."""
    deadline = time.monotonic() + 60 * minutes - STOP_SECONDS
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a stage's processes end with this one.
    folder = (out / "rehearsal" if rehearse else out).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    device = Turn("device", folder, STAGE_SECONDS, rehearse)
    if check_device(device).verdict != "passed":
        sys.exit(device.log.read_text().strip() or "The device did not answer.")
    print(device.log.read_text(), flush=True)

    check = Check(folder, all_stages(rehearse), rehearse)
    check.run(deadline)
    advice = "Run the same command to go on." if check.verdict == "unfinished" else f"The folder to send is {folder}."
    print(f"\n{check.verdict.capitalize()}. See {folder / 'summary.md'}. {advice}")
    sys.exit(EXIT_STATUS[check.verdict])


if __name__ == "__main__":
    typer.run(main)
