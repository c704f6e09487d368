"""`nn.Linear` on the faster operation."""

from torch import Tensor, nn

from lra_bench.ops.linear import linear


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, length, in_features) to (batch, length, out_features)."""
        return linear(inputs, self.weight, self.bias)
