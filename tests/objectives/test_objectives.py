import numpy as np
import pytest
import torch

from lra_bench.config.schema import ModelConfig, TrainConfig
from lra_bench.errors import UserError
from lra_bench.objectives import OBJECTIVES, TaskSpec, build_objective

CLASSES = TaskSpec("classification", 1, 4, class_counts=[6, 0, 2, 1])


def examples(objective, seed):
    outputs = torch.randn(9, 4, generator=torch.Generator().manual_seed(seed))
    return outputs, objective.made_up_targets(outputs)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize(
    ("setting", "weights"), [(None, [1, 1, 1, 1]), ([1, 0, 2, 5], [1, 0, 2, 5]), ("balanced", [0.5, 0, 1.5, 3])]
)
def test_smoothing_and_class_weights_change_the_training_loss_alone(seed, smoothing, setting, weights):
    objective = build_objective(CLASSES, TrainConfig(label_smoothing=smoothing, class_weights=setting))
    outputs, targets = examples(objective, seed)
    logits, is_target = outputs.double().numpy(), np.eye(4)[targets]
    surprise = np.log(np.exp(logits).sum(1, keepdims=True)) - logits
    wanted = (1 - smoothing) * is_target + smoothing / 4
    total, count = objective.training_loss(outputs, targets)
    assert (total.item(), count) == (pytest.approx((wanted * weights * surprise).sum(), rel=1e-5), 9)
    assert objective.loss(outputs, targets).sum.item() == pytest.approx((is_target * surprise).sum(), rel=1e-5)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_losses_of_micro_batches_add_up_to_that_of_the_batch(name):
    objective = build_objective(TaskSpec(name, 1, 4), TrainConfig())
    outputs, targets = examples(objective, 0)
    whole = objective.loss(outputs, targets)
    pieces = [objective.training_loss(outputs[rows], targets[rows]) for rows in (slice(2), slice(2, None))]
    assert sum(piece.sum.item() for piece in pieces) == pytest.approx(whole.sum.item(), rel=1e-6)
    assert sum(piece.count for piece in pieces) == whole.count == objective.count(None, np.arange(9))


def test_there_must_be_a_weight_for_each_class():
    with pytest.raises(UserError, match="2 weights, and the task has 4 classes"):
        build_objective(CLASSES, TrainConfig(class_weights=[1.0, 2.0]))


@pytest.mark.parametrize("model", [ModelConfig(norm="layer"), ModelConfig(bidirectional=False)])
def test_an_objective_that_needs_causality_refuses_a_model_that_reads_ahead(model):
    class Causal(OBJECTIVES["classification"]):
        needs_causal_model = True

    build_objective(CLASSES, TrainConfig()).check_model(model)
    Causal(CLASSES, TrainConfig()).check_model(ModelConfig(norm="layer", bidirectional=False))
    with pytest.raises(UserError, match="cannot read ahead"):
        Causal(CLASSES, TrainConfig()).check_model(model)
