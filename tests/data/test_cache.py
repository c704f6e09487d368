import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import torch

from lra_bench.config.task import load_task
from lra_bench.data import build, integrity, prepare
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


def zero_the_end(path):
    """As a failing disk would: the size and the time stay."""
    status, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-64] + bytes(64))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = {
    "zeroed": zero_the_end,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:20]),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("name", ["values.bin", "offsets.npy", "targets.npy", "origins.json.gz", "manifest.json"])
def test_a_damaged_file_is_noticed_and_rebuilt(new_task, table, capsys, name, damage):
    task = new_task(source=SOURCE, input={"kind": "bytes"})
    path = prepare(task).folder / name
    sound = path.read_bytes()
    damage(path)
    assert prepare(task, download=False).folder == path.parent
    assert path.read_bytes() == sound
    assert "has been rebuilt" in capsys.readouterr().err


def test_damage_that_cannot_be_mended_is_named_and_a_new_import_replaces_it(tmp_path):
    files = as_folder(tmp_path / "mnist", mnist_files())
    values = imported("smnist", files).folder / "values.bin"
    sound = values.read_bytes()
    zero_the_end(values)
    as_folder(files, mnist_files(seed=5))
    with pytest.raises(UserError, match=r"(?s)is damaged.*data prepare smnist.*other examples"):
        imported("smnist")
    imported("smnist", as_folder(files, mnist_files()))
    assert values.read_bytes() == sound


def test_sound_data_is_read_in_full_only_once_after_it_is_copied(new_task, table, cache, tmp_path, monkeypatch):
    task = new_task(source=SOURCE, input={"kind": "bytes"})
    with mock.patch.object(integrity, "_is_intact", wraps=integrity._is_intact) as full_check:
        prepare(task), prepare(task)
        assert full_check.call_count == 0
        monkeypatch.setenv("LRA_BENCH_DATA", str(shutil.copytree(cache, tmp_path / "copy")))
        prepare(task), prepare(task)
        assert full_check.call_count == 1


def test_damage_between_the_samples_of_a_large_file_is_noticed(new_task, table, monkeypatch):
    monkeypatch.setattr(integrity, "_SAMPLES", 2)
    monkeypatch.setattr(integrity, "_SAMPLE_BYTES", 4)
    task = new_task(source=SOURCE, input={"kind": "bytes"})
    values = prepare(task).folder / "values.bin"
    sound = values.read_bytes()
    values.write_bytes(sound[:50] + bytes(10) + sound[60:])
    os.utime(values, (0, 0))
    prepare(task)
    assert values.read_bytes() == sound


@pytest.mark.parametrize("content", ["", "{", "[]", '{"format_version": 1}', '{"format_version": 1, "folder": 3}'])
def test_a_damaged_pointer_is_rebuilt(new_task, table, tmp_path, content):
    task = new_task(source=SOURCE, input={"kind": "bytes"})
    own, given = prepare(task), imported("smnist", as_folder(tmp_path / "mnist", mnist_files()))
    shutil.rmtree(tmp_path / "mnist")
    for data in (own, given):
        (data.folder.parent / "current.json").write_text(content)
    assert (prepare(task).folder, imported("smnist").folder) == (own.folder, given.folder)


def test_a_damaged_pointer_is_not_guessed_among_several_imports(tmp_path):
    for seed in (1, 2):
        data = imported("smnist", as_folder(tmp_path / str(seed), mnist_files(seed=seed)))
    (data.folder.parent / "current.json").write_text("{")
    with pytest.raises(UserError, match=r"(?s)current\.json is damaged.*--from.*one of 2 imports"):
        imported("smnist")


def test_a_cache_from_a_later_release_is_refused(tmp_path):
    manifest = imported("smnist", as_folder(tmp_path / "mnist", mnist_files())).folder / "manifest.json"
    manifest.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(UserError, match="Upgrade"):
        imported("smnist")


def test_missing_data_says_what_to_supply(cache):
    with pytest.raises(UserError, match=r"(?s)pathfinder128/curv_contour_length_14.*prepare pathx --from"):
        prepare(load_task("pathx"))
    assert not imports_in(cache)


def test_the_home_of_an_unknown_user_is_named(new_task):
    with pytest.raises(UserError, match=r"mine\.yaml: The path ~nobody-here/x"):
        new_task(source=SOURCE | {"path": "~nobody-here/x"}, input={"kind": "bytes"})
