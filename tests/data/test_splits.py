"""Splits by group, by class and in time, and the windows that are cut from them."""

import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from lra_bench.config.task_schema import Splits
from lra_bench.data import prepare, splits
from lra_bench.data.encoding import Encoding
from lra_bench.data.integrity import SEAL, open_verified
from lra_bench.data.new_inputs import InputFiles
from lra_bench.errors import UserError
from tests.data.support import SPLITS, whole

FORECAST = {"objective": "forecast", "window": {"context": 5, "horizon": 3}}


def dealt(labels, groups=None, **keys):
    count = len(labels)
    return splits.assign(["train"] * count, np.ones(count, bool), Splits(**keys), groups or [None] * count, labels)


@pytest.mark.parametrize("seed", range(5))
def test_each_class_gives_up_its_share(seed):
    labels = np.random.default_rng(seed).choice(5, 400, p=[0.7, 0.15, 0.08, 0.05, 0.02])
    rows = dealt(labels.tolist(), val=0.2, test=0.25, seed=seed, stratify=True)
    assert sorted(np.concatenate(list(rows.values()))) == list(range(400))
    # At each of two cuts a class is rounded by up to a half, and bears its part of the five classes' rounding.
    bound = 2 * (0.5 + 5 * 0.5 * np.bincount(labels) / 400)
    for split, share in ("val", 0.2), ("test", 0.25):
        assert (np.abs(np.bincount(labels[rows[split]], minlength=5) - share * np.bincount(labels)) <= bound).all()


@pytest.mark.parametrize("stratify", [False, True])
def test_a_group_lies_in_one_split(stratify):
    groups = random.Random(0).choices("abcdefghijklmnopqrst", k=300)
    rows = dealt([group < "k" for group in groups], groups, val=0.2, test=0.2, stratify=stratify)
    found = [{groups[row] for row in rows[split]} for split in SPLITS]
    assert (list(map(len, found)), sum(map(len, rows.values()))) == ([12, 4, 4], 300)
    assert not stratify or [sum(group < "k" for group in each) for each in found] == [6, 2, 2]


def test_too_few_groups_are_refused():
    with pytest.raises(UserError, match="2 of them cannot fill 3 splits"):
        dealt([0, 1] * 10, ["a", "b"] * 10)


def hours(count=100, form="%Y-%m-%d %H:%M"):
    """Row t has y = t and x = -t."""
    return [f"{datetime(2024, 1, 1) + timedelta(hours=t):{form}},{t},{-t}" for t in range(count)]


@pytest.fixture
def steps(new_task, tmp_path):
    def write(rows, header="date,y,x", source=None, input=None, **task):
        (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
        source = {"kind": "table", "path": "t.csv", "time": "date", "input": "*", "target": "y"} | (source or {})
        return new_task(source=source, input={"kind": "series"} | (input or {}), **task)

    return write


@pytest.mark.parametrize("seed", range(4))
def test_a_forecast_continues_its_context_and_no_target_lies_in_two_splits(steps, seed):
    chance = random.Random(seed)
    context, horizon, stride = chance.randint(1, 20), chance.randint(1, 9), chance.randint(1, 3)
    window = {"context": context, "horizon": horizon, "stride": stride}
    data = prepare(steps(chance.sample(hours(), 100), objective="forecast", window=window))
    for split, first, end in ("train", context, 80), ("val", 80, 90), ("test", 90, 100):
        starts, batch = np.arange(first, end - horizon + 1, stride)[:, None], whole(data, split)
        np.testing.assert_array_equal(batch.targets[..., 0], starts + np.arange(horizon))
        np.testing.assert_array_equal(batch.inputs, (starts + np.arange(-context, 0))[..., None] * [1, -1])
        np.testing.assert_array_equal(data.split(split).last_values(range(len(starts))), starts - 1)
        assert [origin.row for origin in data.split(split).origins()] == (starts[:, 0] + 1).tolist()
    assert data.file_sizes["values.bin"] == (100 + 2 * context) * 2 * 4
    (data.folder / SEAL).unlink()
    assert open_verified(data.folder).sizes == data.sizes


def test_another_window_on_the_same_series_has_another_fingerprint(steps):
    windows = [{"context": 5, "horizon": 3}, {"context": 5, "horizon": 3, "stride": 2}]
    tasks = [steps(hours(), objective="forecast", window=window) for window in windows]
    tasks.append(steps(hours(), source={"target": "X"}, **FORECAST))
    assert len({prepare(task).info.fingerprint for task in tasks}) == 3


def test_windows_without_a_horizon_stay_inside_their_split(steps):
    window = {"context": 4, "stride": 3}
    tagged = whole(prepare(steps(hours(), objective="tagging", tags="values", window=window)), "val")
    assert tagged.targets[..., 0].tolist() == [[80, 81, 82, 83], [83, 84, 85, 86], [86, 87, 88, 89]]
    np.testing.assert_array_equal(tagged.inputs, -tagged.targets)
    assert whole(prepare(steps(hours(), objective="regression", window=window)), "val").targets.tolist() == [
        [83],
        [86],
        [89],
    ]
    rows = [f"{t},{'run' if t % 2 else 'sit'},{t}" for t in range(100)]
    assert whole(prepare(steps(rows, window=window)), "val").targets.tolist() == [0, 1, 0]


def test_several_series_are_split_by_group_or_each_in_time(steps):
    rows = [f"{t},{100 * shop + t},{shop}" for t in range(40) for shop in range(5)]
    keys = {"header": "date,y,shop", "source": {"group": "shop"}, **FORECAST}
    by_group, in_time = prepare(steps(rows, **keys)), prepare(steps(rows, splits={"in_time": True}, **keys))
    assert [len(np.unique(whole(by_group, split).targets // 100)) for split in SPLITS] == [3, 1, 1]
    assert whole(in_time, "test").targets[:, 0, 0].tolist() == [100 * shop + t for shop in range(5) for t in (36, 37)]


def test_without_a_window_each_group_is_one_example(steps):
    rows = [f"{t},{'ab'[case % 2]},{t},{case}" for case in range(10) for t in reversed(range(case + 1))]
    data = prepare(steps(rows, "date,y,x,case", {"group": "case"}))
    inputs, lengths, targets = whole(data, "train")
    assert all(each[:length, 0].tolist() == list(range(length)) for each, length in zip(inputs, lengths, strict=True))
    assert (len(inputs), targets.tolist()) == (8, ((lengths - 1) % 2).tolist())


def test_dates_in_a_stated_form_and_gaps(steps):
    rows = hours(form="%d/%m/%Y %H:%M")
    with pytest.raises(UserError, match=r"row 2: .*source\.time_format"):
        prepare(steps(rows, **FORECAST))
    data = prepare(steps(rows[:30] + rows[35:], source={"time_format": "%d/%m/%Y %H:%M"}, **FORECAST))
    assert "gaps, before" in data.statistics["notes"][0]
    assert "row 32" in data.statistics["notes"][0]


def test_a_missing_value_is_refused_or_takes_the_one_before(steps):
    rows = [row.replace(",-92", ",") for row in hours()]
    with pytest.raises(UserError, match=r"row 94: 'x' needs one finite number.*input\.missing"):
        prepare(steps(rows, **FORECAST))
    data = prepare(steps(rows, input={"missing": "previous"}, **FORECAST))
    assert data.split("test").batch([4]).inputs[0, :, 1].tolist() == [-89, -90, -91, -91, -93]


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (hours() + hours(1), {}, "row 102 has the time of .*row 2"),
        (hours(20), {}, "One window takes 8 steps.*none for val"),
        (hours(), {"splits": {"ends": [50, 80, 101]}}, "goes up to 101, and the series has 100"),
        (hours(), {"splits": {"ends": [50, 40, 100]}}, "three rising numbers"),
        (hours(), {"window": {"context": 5}}, "horizon go together"),
        (hours(), {"window": {"context": 2**30, "horizon": 1}}, "limit of 262,144"),
    ],
)
def test_a_series_that_cannot_be_cut_is_refused(steps, rows, keys, message):
    with pytest.raises(UserError, match=message):
        prepare(steps(rows, **FORECAST | keys))


@pytest.mark.parametrize(
    ("keys", "windows"),
    [(FORECAST, [8]), ({"objective": "regression", "window": {"context": 5, "stride": 4}}, [0, 4, 8])],
)
def test_new_rows_are_encoded_as_the_training_rows_were(steps, tmp_path, keys, windows):
    task = steps(hours(), input={"standardize": True}, **keys)
    encoding = Encoding.of(task, prepare(task))
    (tmp_path / "new.csv").write_text("\n".join(["date,y,x", *hours(13)[::-1]]))
    inputs, _ = encoding.batch([encoding.encode(each) for _, each in InputFiles(encoding).read([tmp_path / "new.csv"])])
    expected = -(np.add.outer(windows, np.arange(5)) - 39.5) / np.arange(80).std()
    np.testing.assert_allclose(inputs[..., -1], expected, 1e-5)
