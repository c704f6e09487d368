import socket

import pytest


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    from tests.training.support import write_task

    return write_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="session")
def finished(task, tmp_path_factory):
    """The record and the folder of an uninterrupted run. Tests leave the folder as it is."""
    from tests.training.support import completed, tiny

    return completed(tiny(task), tmp_path_factory.mktemp("finished"))


@pytest.fixture(autouse=True)
def ranks_meet_on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for _, name in socket.if_nameindex() if name.startswith("lo")))
