"""Layers as a user might write them, right and wrong."""

import torch
from torch import nn


class Smoothing(nn.Module):
    def __init__(self, d_model, *, bidirectional, span=3):
        super().__init__()
        self.padding = (span // 2, span // 2) if bidirectional else (span - 1, 0)
        self.convolution = nn.Conv1d(d_model, d_model, span, groups=d_model)

    def forward(self, inputs):
        return self.convolution(nn.functional.pad(inputs.mT, self.padding)).mT


class Shortening(Smoothing):
    def forward(self, inputs):
        return super().forward(inputs)[:, ::2]


class AveragingOverPadding(Smoothing):
    def forward(self, inputs):
        return super().forward(inputs) + inputs.mean(1, keepdim=True)


class Detached(Smoothing):
    def forward(self, inputs):
        return super().forward(inputs) + inputs.detach()


class WithUnusedWeight(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.unused = nn.Parameter(torch.ones(d_model))

    def forward(self, inputs):
        return inputs


class Peeking(Smoothing):
    def __init__(self, d_model):
        super().__init__(d_model, bidirectional=True)
