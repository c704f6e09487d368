description: Every backbone on three synthetic tasks, with 20,000 parameters, a tuned rate and three seeds.

base: {recipe: matched}
grid:
  task: [selective-copying, mqar, parity-easy]
  model: [dense, dplr, diagonal, s5, lru, linoss, mamba2, mingru, lstm, longconv, transformer]
  seed: [0, 1, 2]
tune:
  train.lr: [0.003, 0.01, 0.03, 0.1]
