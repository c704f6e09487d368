description: HiPPO, its frequencies alone and a random matrix, at tuned rates and three state sizes.

base: {task: image, recipe: small, model: dplr, model.d_model: 32, model.n_layers: 2, model.d_state: 16, train.epochs: 1}
grid:
  model.init: [legs, spectrum, random]
  seed: [0, 1, 2]
tune:
  train.lr: [0.01, 0.03, 0.1]
include:
  # The lowest rate wins for random, so it tries one below.
  - {model.init: random, train.lr: 0.003, seed: 0}
  # The other sizes take the rates that win at 16.
  - {model.d_state: [4, 64], model.init: [legs, spectrum], train.lr: 0.03}
  - {model.d_state: [4, 64], model.init: random, train.lr: 0.01}
