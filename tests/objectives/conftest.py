import functools

import pytest

from tests.training.conftest import ranks_meet_on_loopback  # noqa: F401


@pytest.fixture(scope="session")
def task_of(tmp_path_factory):
    from tests.objectives.tasks import write_task

    return functools.cache(lambda kind: write_task(tmp_path_factory.mktemp(kind), kind))


@pytest.fixture(scope="session")
def trained(task_of, tmp_path_factory):
    """The record and the folder of a run that has learned its task. Tests leave the folder as it is."""
    import lra_bench
    from tests.objectives.tasks import LEARNS
    from tests.training.support import tiny_arguments

    @functools.cache
    def train(kind, objective=None):
        out = tmp_path_factory.mktemp("runs")
        settings = LEARNS | {"train.objective": objective or "null"}
        record = lra_bench.train(*tiny_arguments(task_of(kind), settings), out=out)
        return record, out / record.name

    return train
