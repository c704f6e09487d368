description: Every backbone on selective copying, with 20,000 parameters, nine candidates and three seeds.

base: {recipe: matched, task: selective-copying, train.validate_every: 225, train.stop_at: 0.99}
grid:
  model: [dense, dplr, diagonal, s5, lru, linoss, longconv, lstm, mingru, mamba2, mamba3, deltanet, transformer, mamba2+transformer]
  seed: [0, 1, 2]
tune:
  train.lr: [0.003, 0.01, 0.03]
  halving: 3
  models:
    dense: {train.lr: [0.01, 0.03, 0.1], model.d_state: [4, 16, 64]}
    dplr: {train.lr: [0.01, 0.03, 0.1], model.d_state: [4, 16, 64]}
    diagonal: {train.lr: [0.01, 0.03, 0.1], model.d_state: [4, 16, 64]}
    s5: {train.lr: [0.01, 0.03, 0.1], model.d_state: [32, 64, 128, 256]}
    lru: {model.d_state: [32, 64, 128]}
    linoss: {model.d_state: [32, 64, 128]}
    longconv: {train.lr: [0.003, 0.01, 0.03, 0.1], model.taps: [16, 32, 64]}
    lstm: {model.layer_args.max_timescale: [4, 16, 64, 256]}
    mingru: {model.layer_args.max_timescale: [16, 64, 256]}
    mamba2: {model.d_state: [16, 32, 64]}
    mamba3: {model.block: [residual, swiglu, conv-mlp]}
    deltanet: {model.block: [residual, swiglu, conv-mlp]}
    transformer: {model.layer_args.mlp_expansion: [0, 2, 4, 8]}
    mamba2+transformer: {model.parts.transformer.layer_args.mlp_expansion: [0, 2, 4]}
