model:
  backbone: transformer
  norm: layer
  prenorm: true
  layer_args: {n_heads: 4}
# Attention does not train at the rates that suit state-space layers.
train: {lr: 0.001}
