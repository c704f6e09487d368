description: Every backbone on associative recall, with 20,000 parameters, nine candidates and three seeds.

base: {recipe: matched, task: mqar, train.validate_every: 200, train.stop_at: 0.99}
grid:
  model: [dense, dplr, diagonal, s5, lru, linoss, longconv, lstm, mingru, mamba2, mamba3, deltanet, transformer, mamba2+transformer]
  seed: [0, 1, 2]
tune:
  train.lr: [0.003, 0.01, 0.03]
  halving: 6
  models:
    dense: {train.lr: [0.01, 0.03, 0.1], model.d_state: [2, 4, 16, 64]}
    dplr: {train.lr: [0.01, 0.03, 0.1, 0.3], model.d_state: [4, 16, 64, 128]}
    diagonal: {train.lr: [0.01, 0.03, 0.1], model.d_state: [4, 16, 64]}
    s5: {train.lr: [0.01, 0.03, 0.1], model.d_state: [32, 64, 128]}
    lru: {train.lr: [0.003, 0.01, 0.03, 0.1], model.d_state: [32, 64, 128]}
    linoss: {train.lr: [0.003, 0.01, 0.03, 0.1], model.d_state: [32, 64, 128]}
    longconv: {train.lr: [0.01, 0.03, 0.1], model.taps: [8, 16, null]}
    lstm: {train.lr: [0.01, 0.03, 0.1], model.layer_args.max_timescale: [8, 32, 128]}
    mingru: {train.lr: [0.003, 0.01, 0.03, 0.1], model.layer_args.max_timescale: [8, 32, 128]}
    mamba2: {model.d_state: [8, 16, 32, 64]}
    mamba3: {model.block: [residual, swiglu, conv-mlp]}
    deltanet: {model.block: [residual, swiglu, conv-mlp]}
    transformer: {train.lr: [0.001, 0.003, 0.01, 0.03], model.layer_args.mlp_expansion: [0, 2, 4]}
    mamba2+transformer: {train.lr: [0.001, 0.003, 0.01], model.parts.transformer.layer_args.mlp_expansion: [0, 2, 4]}
