import itertools

import numpy as np
import pytest
import torch

import lra_bench
from lra_bench.data.encoders.pixels import bit_reversal
from lra_bench.errors import UserError
from lra_bench.objectives import TaskSpec
from lra_bench.objectives.augmentation import Augmentation
from tests.objectives.tasks import write_task
from tests.training.support import tiny, tiny_arguments


def augmented(sequence, count, length=None, paired=False, **fields):
    task = TaskSpec("classification", len(sequence), 2, channels=sequence.shape[1], paired=paired, **fields)
    leading = (count, 2) if paired else (count,)
    inputs = np.broadcast_to(sequence, (*leading, *sequence.shape)).astype(np.float32)
    Augmentation(task).apply(inputs, length and np.full(leading, length), np.arange(count))
    return inputs


@pytest.mark.parametrize("order", ["rows", "bit-reversal"])
def test_an_image_becomes_each_crop_of_itself_or_its_mirror_image_on_black(order):
    image, mean, std = np.arange(1.0, 25).reshape(3, 4, 2), np.array([8.0, 16]), 2
    steps = bit_reversal(12) if order == "bit-reversal" else np.arange(12)

    def as_sequence(pixels):
        return ((pixels - mean) / std).reshape(12, 2)[steps].astype(np.float32)

    padded = [np.pad(each, [(1, 1), (1, 1), (0, 0)]) for each in (image, image[:, ::-1])]
    crops = itertools.product(padded, range(3), range(3))
    expected = {as_sequence(each[top : top + 3, left : left + 4]).tobytes() for each, top, left in crops}
    fields = {"image_shape": [3, 4, 2], "pixel_order": order, "input_mean": list(mean), "input_std": [std] * 2}
    found = augmented(as_sequence(image), 200, augment={"crop": 1, "flip": True}, **fields)
    assert {each.tobytes() for each in found} == expected


def test_a_signal_is_shifted_within_its_own_length():
    found = augmented(np.array([[1.0], [2], [3], [0]]), 100, length=3, augment={"shift": 1})
    assert set(map(tuple, found[..., 0].tolist())) == {(2, 3, 0, 0), (1, 2, 3, 0), (0, 1, 2, 0)}


def test_gain_is_uniform_in_decibels_and_noise_has_its_deviation_and_spares_the_padding():
    decibels = 20 * np.log10(augmented(np.ones((2, 1)), 500, augment={"gain": 6}))
    assert np.array_equal(decibels[:, 0], decibels[:, 1])
    assert np.quantile(decibels, [0, 0.25, 0.5, 1]) == pytest.approx([-6, -3, 0, 6], abs=0.6)
    noise = augmented(np.zeros((60, 1)), 50, length=50, paired=True, augment={"noise": 0.3})
    assert noise[:, :, :50].std() == pytest.approx(0.3, rel=0.05)
    assert not noise[:, :, 50:].any()
    assert not np.array_equal(noise[:, 0], noise[:, 1])


def test_training_examples_change_with_each_epoch_and_no_others_do(tmp_path):
    def inputs(loader):
        return torch.cat([batch.inputs for batch in loader]).unique(dim=0)

    plain, changed = (
        lra_bench.build(*tiny_arguments(write_task(tmp_path, "images", **sections)))[1]
        for sections in ({}, {"augment": {"noise": 0.1}})
    )
    assert torch.equal(inputs(plain.val_dataloader()), inputs(changed.val_dataloader()))
    loader = changed.train_dataloader()
    epochs = torch.cat([inputs(plain.train_dataloader()), inputs(loader), inputs(loader)])
    assert len(epochs.unique(dim=0)) == 3 * len(plain.train_set)
    assert not torch.equal(changed.train_set[0].inputs, changed.train_set[0].inputs)


@pytest.mark.parametrize(
    ("kind", "augment", "message"),
    [
        ("cycles", {"noise": 0.1}, "Only real values"),
        ("pressure", {"flip": True}, "It takes shift, gain, noise"),
        ("images", {"crop": -1}, "from 0 up to"),
        ("pressure", {"gain": 1000}, "from 0 up to"),
        ("values", {"shift": 2}, "and not its targets"),
        ("forecast", {"gain": 2}, "and not its targets"),
    ],
)
def test_an_augmentation_that_does_not_suit_the_task_is_refused(tmp_path, kind, augment, message):
    with pytest.raises(UserError, match=message):
        tiny(write_task(tmp_path, kind, augment=augment))
