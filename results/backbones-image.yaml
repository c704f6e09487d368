description: Every backbone on one epoch of grey CIFAR-10, with 5,000 parameters, nine candidates and three seeds.

base: {recipe: matched, task: image, train.validate_every: 235}
grid:
  model: [dense, dplr, diagonal, s5, lru, linoss, longconv, lstm, mingru, mamba2, mamba3, deltanet, transformer]
  seed: [0, 1, 2]
tune:
  train.lr: [0.003, 0.01, 0.03]
  halving: 3
  models:
    dense: {train.lr: [0.01, 0.03, 0.1], model.d_state: [4, 8, 16, 32]}
    dplr: {model.d_state: [8, 16, 32, 64, 128]}
    diagonal: {model.d_state: [8, 16, 32, 64]}
    s5: {model.d_state: [16, 32, 64, 128]}
    lru: {model.layer_args.max_phase: [0.1, 0.314, 1.0]}
    linoss: {train.lr: [0.001, 0.003, 0.01], model.layer_args.max_phase: [0.314, 1.0, 3.14]}
    longconv: {model.taps: [36, 100, 300]}
    lstm: {model.layer_args.max_timescale: [32, 256, 2048]}
    mingru: {train.lr: [0.003, 0.01, 0.03, 0.1], model.layer_args.max_timescale: [32, 256, 2048]}
    mamba2: {train.lr: [0.001, 0.003, 0.01, 0.03], model.d_state: [4, 8, 16]}
    mamba3: {model.block: [residual, swiglu, conv-mlp]}
    deltanet: {train.lr: [0.001, 0.003, 0.01, 0.03], model.block: [residual, swiglu, conv-mlp]}
    transformer: {train.lr: [0.001, 0.003, 0.01, 0.03], model.layer_args.mlp_expansion: [0, 2, 4]}
