import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch

from lra_bench.config.task import load_task
from lra_bench.data import build, prepare
from lra_bench.errors import UserError
from tests.data.support import as_folder, imported, imports_in, mnist_files, whole

pytestmark = pytest.mark.usefixtures("cache")

SOURCE = {"kind": "table", "path": "t.csv", "input": "text", "target": "label"}


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("text,label\n" + "".join(f"row {number},{number % 2}\n" for number in range(20)))
    return path


@pytest.fixture
def builds():
    with mock.patch.object(build, "build", wraps=build.build) as spy:
        yield spy


def test_imported_data_outlives_its_source(tmp_path):
    first = imported("smnist", as_folder(tmp_path / "mnist", mnist_files()))
    shutil.rmtree(tmp_path / "mnist")
    assert imported("smnist").info == first.info


def test_editing_the_data_or_the_task_imports_it_again(new_task, table, builds):
    task = new_task(source=SOURCE, input={"kind": "bytes"})
    first = prepare(task).info.fingerprint
    assert (prepare(task).info.fingerprint, builds.call_count) == (first, 1)
    table.write_text(table.read_text().replace("row 7", "row X"))
    edited = prepare(task).info.fingerprint
    shorter = prepare(new_task(source=SOURCE, input={"kind": "bytes", "max_length": 5})).info.fingerprint
    assert len({first, edited, shorter}) == 3


def test_another_metric_needs_no_new_import(new_task, tmp_path):
    first = imported("smnist", as_folder(tmp_path / "mnist", mnist_files()))
    assert prepare(new_task(extends="smnist", select="loss"), download=False).folder == first.folder


def test_a_running_job_keeps_its_data_through_another_import(tmp_path):
    old = imported("smnist", as_folder(tmp_path / "a", mnist_files(seed=1)))
    expected, for_worker = whole(old, "test").inputs, pickle.dumps(old.split("test"))
    new = imported("smnist", as_folder(tmp_path / "b", mnist_files(seed=2)))
    assert imported("smnist").info == new.info != old.info
    np.testing.assert_array_equal(pickle.loads(for_worker).batch(range(5)).inputs, expected)


def test_a_failed_import_keeps_the_last_good_one(tmp_path, cache):
    good = imported("smnist", as_folder(tmp_path / "a", mnist_files()))
    with pytest.raises(UserError, match="cut off"):
        imported("smnist", as_folder(tmp_path / "a", {"t10k-labels-idx1-ubyte": b"\0\0\x08\x01"}))
    assert imported("smnist").info == good.info
    assert len(imports_in(cache)) == 1


def test_callers_that_start_together_import_once(new_task, table, builds):
    task = new_task(source=SOURCE, input={"kind": "bytes"})
    with ThreadPoolExecutor(4) as pool:
        folders = {data.folder for data in pool.map(prepare, [task] * 4)}
    assert len(folders) == builds.call_count == 1


def test_split_membership_ignores_the_global_seeds(new_task, table):
    fingerprints = []
    for training_seed, split_seed in [(0, 42), (1, 42), (0, 7)]:
        torch.manual_seed(training_seed)
        np.random.seed(training_seed)
        state = torch.get_rng_state()
        task = new_task(source=SOURCE, input={"kind": "bytes"}, splits={"seed": split_seed})
        fingerprints.append(prepare(task, [table]).info.fingerprint)
        assert torch.equal(torch.get_rng_state(), state)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_a_damaged_cache_is_named_and_an_import_mends_it(tmp_path):
    files = as_folder(tmp_path / "mnist", mnist_files())
    (imported("smnist", files).folder / "values.bin").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"values\.bin is damaged"):
        imported("smnist")
    assert whole(imported("smnist", files), "test").inputs.shape == (5, 784, 1)


def test_a_cache_from_a_later_release_is_refused(tmp_path):
    manifest = imported("smnist", as_folder(tmp_path / "mnist", mnist_files())).folder / "manifest.json"
    manifest.write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="Upgrade"):
        imported("smnist")


def test_missing_data_says_what_to_supply(cache):
    with pytest.raises(UserError, match=r"(?s)pathfinder128/curv_contour_length_14.*prepare pathx --from"):
        prepare(load_task("pathx"))
    assert not imports_in(cache)
