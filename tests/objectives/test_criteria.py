import numpy as np
import pytest
import torch

from lra_bench.errors import UserError
from lra_bench.objectives.classes import Classes
from lra_bench.objectives.labels import Labels
from lra_bench.objectives.values import InputValues, Values


def examples(criterion, seed):
    outputs = torch.randn(9, 4, generator=torch.Generator().manual_seed(seed))
    return outputs, criterion.made_up_targets(outputs)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize(
    ("setting", "weights"), [(None, [1, 1, 1, 1]), ([1, 0, 2, 5], [1, 0, 2, 5]), ("balanced", [0.5, 0, 1.5, 3])]
)
def test_smoothing_and_class_weights_change_the_training_loss_alone(seed, smoothing, setting, weights):
    criterion = Classes(4, smoothing, setting, counts=[6, 0, 2, 1])
    outputs, targets = examples(criterion, seed)
    logits, is_target = outputs.double().numpy(), np.eye(4)[targets]
    surprise = np.log(np.exp(logits).sum(1, keepdims=True)) - logits
    wanted = (1 - smoothing) * is_target + smoothing / 4
    assert criterion.training_loss(outputs, targets).item() == pytest.approx((wanted * weights * surprise).sum(), 1e-5)
    assert criterion.loss(outputs, targets).item() == pytest.approx((is_target * surprise).sum(), rel=1e-5)


@pytest.mark.parametrize(("setting", "weights"), [(None, 1), ([1, 0, 2, 5], [1, 0, 2, 5]), ("balanced", [4, 1, 1, 9])])
def test_each_label_has_a_binary_cross_entropy_whose_positives_can_be_weighted(setting, weights):
    criterion = Labels(4, setting, counts=[2, 0, 5, 1], examples=10)
    outputs, targets = examples(criterion, 0)
    p, y = 1 / (1 + np.exp(-outputs.double().numpy())), targets.double().numpy()
    of_positives, of_negatives = -y * np.log(p), -(1 - y) * np.log(1 - p)
    assert criterion.loss(outputs, targets).item() == pytest.approx((of_positives + of_negatives).mean(1).sum(), 1e-5)
    weighted = (of_positives * weights + of_negatives).mean(1).sum()
    assert criterion.training_loss(outputs, targets).item() == pytest.approx(weighted, 1e-5)


def test_standardized_values_train_in_deviations_and_are_scored_in_their_own_units():
    criterion = Values(2, mean=[1000, 0], std=[10, 0.5], standardizes=True)
    outputs, targets = torch.tensor([[1010.0, 1.0]]), torch.tensor([[990.0, 0.5]])
    assert criterion.training_loss(outputs, targets).item() == (2**2 + 1**2) / 2
    assert criterion.loss(outputs, targets).item() == (20**2 + 0.5**2) / 2


def test_the_inputs_own_values_take_the_absolute_error():
    assert InputValues(2).training_loss(torch.tensor([[1.0, -3], [0, 0]]), torch.ones(2, 2)).item() == 4 / 2 + 2 / 2


@pytest.mark.parametrize("criterion", [Classes(4), Labels(4), Values(4), InputValues(4)])
def test_the_losses_of_micro_batches_add_up_to_that_of_the_batch(criterion):
    outputs, targets = examples(criterion, 0)
    pieces = [criterion.training_loss(outputs[rows], targets[rows]).item() for rows in (slice(2), slice(2, None))]
    assert sum(pieces) == pytest.approx(criterion.loss(outputs, targets).item(), rel=1e-6)


def test_there_must_be_a_weight_for_each_class():
    with pytest.raises(UserError, match="2 weights, and the task has 4 classes"):
        Classes(4, weights=[1.0, 2.0])
