import numpy as np
import pytest

from lra_bench.data import prepare
from lra_bench.errors import UserError
from tests.data.support import SPLITS, assert_labels_follow_from_ids, whole

SIZE = {"train": 60, "val": 7, "test": 9}


@pytest.mark.parametrize(("length", "lag", "hold"), [(256, 200, 16), (10, 9, 3), (7, 0, 1)])
def test_the_delay_label_is_the_symbol_a_lag_before_the_end(new_task, length, lag, hold):
    data = prepare(new_task(extends="delay", source={"length": length, "lag": lag, "hold": hold, "size": SIZE}))
    assert (data.sizes, data.info.max_length, data.split("train").lengths) == (SIZE, length, None)
    for split in SPLITS:
        inputs, _, targets = whole(data, split)
        assert [data.vocabulary[i] for i in inputs[:, length - 1 - lag]] == list(map(str, targets))
        changes = 1 + np.flatnonzero(np.diff(inputs).any(axis=0))
        assert changes.tolist() == list(range(hold, length, hold))


def test_generated_data_depends_on_its_own_seed(new_task):
    def fingerprint(seed, version):
        return prepare(new_task(extends="delay", version=version, source={"size": SIZE, "seed": seed})).info.fingerprint

    assert fingerprint(0, version=1) == fingerprint(0, version=2) != fingerprint(1, version=1)


def test_generated_listops_labels_follow_from_the_ids(new_task):
    data = prepare(new_task(extends="listops-generated", source={"size": SIZE}))
    assert (data.sizes, data.info.vocab_size, data.info.official) == (SIZE, 3 + 15, False)
    assert_labels_follow_from_ids(data)


def test_generated_pathfinder_is_encoded_as_the_released_set_is(new_task):
    data = prepare(new_task(extends="pathfinder-generated", source={"size": SIZE}))
    inputs, _, targets = whole(data, "train")
    assert (inputs.shape, inputs.min(), inputs.max(), set(targets)) == ((60, 1024, 1), -1, 1, {0, 1})
    assert not data.info.official


def test_a_generated_task_takes_no_files(new_task, tmp_path):
    with pytest.raises(UserError, match="Leave out --from"):
        prepare(new_task(extends="delay"), [tmp_path])
