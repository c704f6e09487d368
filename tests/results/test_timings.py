"""`report --no-timings`, for runs that shared their machines."""

import csv

import pytest

TIMINGS = ("train_seconds", "examples_per_second", "peak_memory_bytes")


@pytest.fixture(autouse=True)
def two_machines(add_run):
    for backbone, processor in (("dplr", "Xeon"), ("s5", "EPYC")):
        add_run(0.7, {"model.backbone": backbone}, environment={"processor": processor})


def test_scores_and_sizes_stay_as_they_are(report):
    timed, untimed = (
        list(csv.DictReader(report("--format", "csv", option).stdout.splitlines()))
        for option in ("--timings", "--no-timings")
    )
    assert [row["train_seconds"] for row in timed if row["kind"] == "measured"] == ["300.0", "300.0"]
    assert untimed == [row | dict.fromkeys(TIMINGS, "") for row in timed]


@pytest.mark.parametrize("file_format", ["table", "md", "html"])
@pytest.mark.parametrize("text", ["ex/s", "900MB", "5.0m", "Timings cannot be compared"])
def test_no_column_or_note_speaks_of_them(report, file_format, text):
    assert text in report("--format", file_format, width=200).stdout
    assert text not in report("--format", file_format, "--no-timings", width=200).stdout
