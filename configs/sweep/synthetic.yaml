description: Six generated tasks that each probe one ability, on every backbone. A few minutes a run on one core, with no download.

base: {recipe: small}
grid:
  task: [copying, selective-copying, induction-heads, mqar, adding, parity]
  model: [dense, dplr, diagonal, s5, lru, linoss, mamba2, mingru, lstm, longconv, transformer]
  seed: [0]
