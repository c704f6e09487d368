description: Every backbone on one epoch of grey CIFAR-10, with 5,000 parameters, a tuned rate and three seeds.

base: {recipe: matched, task: image, train.validate_every: 352}  # Four times in the epoch
grid:
  model: [dense, dplr, diagonal, s5, lru, linoss, mamba2, mingru, lstm, longconv]
  seed: [0, 1, 2]
include:
  - {model: transformer, model.layer_args.n_heads: 1}  # On a CPU, the usual four heads take over three times as long.
tune:
  train.lr: [0.003, 0.01, 0.03, 0.1]
  halving: 4
