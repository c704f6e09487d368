"""A backbone as a user might write it, in one file: modes that all channels share, as in S5."""

from dataclasses import dataclass

import torch
from torch import nn

from lra_bench.layers import Backbone, Modes
from lra_bench.ssm import InitialSystems


@dataclass
class Arguments:
    gain: float = 1.0


def rules(settings):
    if settings.gain <= 0:
        raise ValueError("model.layer_args.gain must be above zero.")


class SharedModes(nn.Module):
    backbone = Backbone(
        "Modes that all channels share",
        keys=("d_state", "init"),
        arguments=Arguments,
        rules=rules,
        parameters=lambda settings: 2 * settings.d_model * (settings.d_model + settings.d_state),
        state_matrix="modes",
    )

    def __init__(self, d_model, d_state, init, gain):
        super().__init__()
        initial = InitialSystems(d_state // 2, d_state, init, n_ssm=1)
        eigenvalues = initial.modal()[0][0].cfloat()
        self.log_decay = nn.Parameter((-eigenvalues.real).log())
        self.frequency = nn.Parameter(eigenvalues.imag.clone())
        self.log_dt = nn.Parameter(initial.log_dt.float())
        self.B, self.C = nn.Linear(d_model, d_state // 2, bias=False), nn.Linear(d_state // 2, d_model)
        self.gain, self.rate = gain, 1.0

    def forward(self, inputs):
        length = inputs.shape[1]
        spectrum = torch.fft.rfft(self.B(inputs).mT, 2 * length) * torch.fft.rfft(self.responses(length), 2 * length)
        return self.C(torch.fft.irfft(spectrum)[..., :length].mT)

    def responses(self, length):
        dt = self.log_dt.exp()[:, None] / self.rate
        return self.gain * dt * torch.exp(dt * self.eigenvalues()[:, None] * torch.arange(length)).real

    def eigenvalues(self):
        return torch.complex(-self.log_decay.exp(), self.frequency)

    def initial_state(self, batch):
        return torch.zeros(batch, 1)

    def step(self, inputs, state):
        dt = self.log_dt.exp() / self.rate
        state = torch.exp(dt * self.eigenvalues()) * state + self.gain * dt * self.B(inputs)
        return self.C(state.real), state

    def set_sampling_rate(self, rate):
        self.rate = rate

    def modes(self, length):
        return Modes(self.eigenvalues(), self.responses(length))


class OwnBlock(SharedModes):
    is_block = True


class Forgetful(SharedModes):
    def step(self, inputs, state):
        return super().step(inputs, 0 * state)


class Unscaled(SharedModes):
    def set_sampling_rate(self, rate):
        pass


class Undeclared(nn.Linear):
    def __init__(self, d_model, d_state=16):
        super().__init__(d_model, d_model)
        self.d_state = d_state
