description: LRA ListOps. The value of a nested expression.
source: {kind: listops}
input: {kind: tokens, max_length: 2048}
