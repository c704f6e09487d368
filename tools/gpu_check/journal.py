"""A pytest plug-in that runs the tests a piece at a time, and keeps each one's outcome in a journal."""

import json
import time
from pathlib import Path

import pytest

WAITING, STARTED = "waiting", "started"  # The other outcomes are pytest's: passed, failed and skipped.


class Journal:
    """A line for each change of a test's outcome, so that a crash loses nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def outcomes(self) -> dict[str, str]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return dict(map(json.loads, lines))

    def set(self, tests: list[str], outcome: str) -> None:
        with self.path.open("a") as file:
            file.writelines(json.dumps([test, outcome]) + "\n" for test in tests)

    def having(self, outcome: str) -> list[str]:
        return [test for test, found in self.outcomes().items() if found == outcome]


class _Piece:
    def __init__(self, journal: Journal, seconds: float) -> None:
        self.journal, self.deadline = journal, time.monotonic() + seconds
        self.outcome, self.broke_cuda = "passed", False

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        known, collected = self.journal.outcomes(), {item.nodeid for item in items}
        self.journal.set([test for test in self.journal.having(WAITING) if test not in collected], "skipped")
        self.journal.set([item.nodeid for item in items if item.nodeid not in known], WAITING)
        items[:] = [item for item in items if known.get(item.nodeid, WAITING) == WAITING]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.journal.set([nodeid], STARTED)
        self.outcome = "passed"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed and self.outcome != "failed":
            self.outcome = report.outcome
        if report.failed:  # At once, since pytest's own account is lost if a later test crashes.
            with self.journal.path.with_name("test-failures.log").open("a") as log:
                print(f"== {report.nodeid}", report.longreprtext, report.capstderr, sep="\n", file=log)
        # After an illegal access, every later CUDA call in the process fails too.
        self.broke_cuda |= report.failed and "CUDA error" in report.longreprtext

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.journal.set([nodeid], self.outcome)
        if self.broke_cuda or time.monotonic() > self.deadline:
            pytest.exit("the other tests follow in a new process", returncode=0)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=Path, required=True)
    parser.addoption("--piece-seconds", type=float, required=True, help="Start no test after this long.")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Piece(Journal(config.option.journal), config.option.piece_seconds))
