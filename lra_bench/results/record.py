from lra_bench.runs import Progress, RunFolder, RunRecord  # noqa: F401
