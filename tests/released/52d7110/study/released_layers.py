from torch import nn


class ShortConvolution(nn.Module):
    def __init__(self, d_model, span=3):
        super().__init__()
        self.convolution = nn.Conv1d(d_model, d_model, span, padding="same", groups=d_model)

    def forward(self, inputs):
        return self.convolution(inputs.mT).mT
