"""Layers as a user might write them, right and wrong."""

import random

import numpy as np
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


class Chunked(nn.Module):
    def __init__(self, d_model):
        super().__init__()

    def forward(self, inputs):
        return inputs.unflatten(1, (-1, 64)).cumsum(2).flatten(1, 2)


class Rotating(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.phase = nn.Parameter(torch.randn(d_model, dtype=torch.complex64))

    def forward(self, inputs):
        return (inputs * self.phase).real


class Masked(nn.Module):
    def __init__(self, d_model, max_length):
        super().__init__()
        self.register_buffer("bias", torch.full((max_length, max_length), -torch.inf).triu(1))

    def forward(self, inputs):
        length = inputs.shape[1]
        return self.bias[:length, :length].softmax(-1) @ inputs


class DrawingFromNumpy(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(np.random.randn(d_model) + random.random()).float())

    def forward(self, inputs):
        return self.gain * inputs


class Normalising(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.norm = nn.BatchNorm1d(d_model)

    def forward(self, inputs):
        return self.norm(inputs.mT).mT
