import signal

import pytest
import torch

from lra_bench.config.schema import TrainConfig
from lra_bench.training.lightning.optimizer import Schedule
from lra_bench.training.run import run
from lra_bench.training.runner.module import ResumableModule
from tests.training.support import before, completed, curves, tiny


def rates_from_torch(warmup, end):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
    schedulers = torch.optim.lr_scheduler
    scheduler = schedulers.SequentialLR(
        optimizer,
        [
            schedulers.LinearLR(optimizer, 1 / warmup, 1.0, warmup - 1),
            schedulers.CosineAnnealingLR(optimizer, end - warmup),
        ],
        [warmup],
    )
    rates = []
    for _ in range(end):
        rates += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    return rates


@pytest.mark.parametrize(
    ("config", "warmup", "end"),
    [(TrainConfig(), 5, 50), (TrainConfig(warmup_steps=7), 7, 50), (TrainConfig(schedule_steps=30), 3, 30)],
)
def test_the_rate_warms_up_follows_a_cosine_and_stays_at_zero(config, warmup, end):
    factors = [Schedule.of(config, total_steps=50).factor(step) for step in range(60)]
    assert factors == pytest.approx(rates_from_torch(warmup, end) + [0] * (60 - end))


def test_no_warm_up_starts_at_the_full_rate():
    assert Schedule.of(TrainConfig(warmup_steps=0), total_steps=1).factor(0) == 1


@pytest.mark.parametrize(("model", "dt_lr"), [("dense", None), ("dplr", 0.003), ("diagonal", 0.0)])
def test_state_space_parameters_keep_their_own_rates_through_warm_up_and_resume(task, tmp_path, model, dt_lr):
    rates = {"train.lr": 0.02, "train.ssm_lr": 0.001, "train.dt_lr": dt_lr, "train.weight_decay": 0.3}
    config = tiny(
        task,
        {"model": model, "model.backend": "torch", "train.warmup_steps": 3, "trainer.log_every": 1, **rates},
    )
    factors = rates_from_torch(3, 8)
    full = {
        "decay": (0.02, 0.3),
        "no_decay": (0.02, 0),
        "ssm": (0.001, 0),
        "dt": (0.001 if dt_lr is None else dt_lr, 0),
    }
    steps = []

    def check(module, optimizer):
        steps.append(module.state.step)
        grouped = [id(parameter) for group in optimizer.param_groups for parameter in group["params"]]
        assert sorted(grouped) == sorted(map(id, module.parameters()))
        assert {group["name"]: (group["lr"], group["weight_decay"]) for group in optimizer.param_groups} == {
            name: (pytest.approx(rate * factors[steps[-1]]), decay) for name, (rate, decay) in full.items()
        }
        if steps == [0]:
            signal.raise_signal(signal.SIGUSR1)

    with before(ResumableModule, "on_before_optimizer_step", check):
        assert run(config, tmp_path).record.status == "interrupted"
        _, folder = completed(config, tmp_path)
    assert steps == list(range(8))
    assert [float(row["lr"]) for row in curves(folder)] == pytest.approx([0.02 * factor for factor in factors])


def test_gradients_are_clipped_to_the_given_norm(task, tmp_path):
    norms = []

    def note(module, *_):
        norms.append(torch.nn.utils.get_total_norm([each.grad for each in module.parameters()]).item())

    with before(ResumableModule, "on_train_batch_end", note):
        completed(tiny(task, {"train.clip_norm": 0.01, "train.max_steps": 2}), tmp_path)
    assert norms == pytest.approx([0.01, 0.01], rel=1e-3)
