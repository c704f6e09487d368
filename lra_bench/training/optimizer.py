"""AdamW's parameter groups and the learning-rate schedule."""

import math
from dataclasses import dataclass

import torch
from torch import nn

from lra_bench.config.schema import TrainConfig


def build_optimizer(groups: dict[str, list[nn.Parameter]], config: TrainConfig, fused: bool) -> torch.optim.AdamW:
    """`groups` are the model's. The state-space parameters have rates of their own and never decay."""
    settings = {
        "decay": (config.lr, config.weight_decay),
        "no_decay": (config.lr, 0.0),
        "ssm": (config.ssm_lr, 0.0),
        "dt": (config.ssm_lr if config.dt_lr is None else config.dt_lr, 0.0),
    }
    return torch.optim.AdamW(
        [
            {"name": name, "params": parameters, "lr": settings[name][0], "weight_decay": settings[name][1]}
            for name, parameters in groups.items()
            if parameters
        ],
        fused=fused,
        foreach=not fused,
    )


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up, then half a cosine that reaches zero at step `end` and stays there."""

    warmup: int
    end: int

    @classmethod
    def of(cls, config: TrainConfig, total_steps: int) -> "Schedule":
        end = config.schedule_steps or total_steps
        return cls(end // 10 if config.warmup_steps is None else config.warmup_steps, end)

    def factor(self, step: int) -> float:
        """The share of the full rate that follows `step` finished steps."""
        if step < self.warmup:
            return (step + 1) / self.warmup
        progress = min(1.0, (step - self.warmup) / max(1, self.end - self.warmup))
        return (1 + math.cos(math.pi * progress)) / 2
