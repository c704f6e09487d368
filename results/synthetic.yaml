description: Two generated tasks that tell input-dependent layers from time-invariant ones, at the better of two rates.

base: {recipe: small}
zip:
  task:  [selective-copying, selective-copying, selective-copying, mqar,     mqar, mqar]
  model: [diagonal,          s5,                mamba2,            diagonal, s5,   transformer]
tune:
  train.lr: [0.003, 0.01]
