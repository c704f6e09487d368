import shutil

import pytest


@pytest.fixture
def release(request, tmp_path, monkeypatch):
    """A copy of one release's files in the working folder, as if they had been written there."""
    from tests.released.pin import ROOT, TEXT_FILES

    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    for file in sorted(tmp_path.rglob("*"), key=lambda file: file.name == "result.json"):  # A run writes that last.
        if file.suffix in TEXT_FILES:
            file.write_bytes(file.read_bytes().replace(ROOT.encode(), bytes(tmp_path)))
    monkeypatch.setenv("LRA_BENCH_DATA", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path / "study")
    monkeypatch.chdir(tmp_path)
    return tmp_path
