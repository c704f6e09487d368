source: This project, to give every backbone the same small number of parameters. Its figures are in docs/results.md.
reproduced: true
listed_tasks_only: true

# The channels share one A and B, so that the state costs few parameters. Tune train.lr, which the recurrence follows
# wherever a backbone below sets no ssm_lr.
model: {d_state: 16, n_ssm: 1}
train: {epochs: 1, batch_size: 32, lr: 0.01, ssm_lr: null, bucket: true}

tasks:
  image:
    model: {parameters: 5000, n_layers: 1, bidirectional: true}
  selective-copying: &synthetic
    model: {parameters: 20000, n_layers: 2, bidirectional: false, norm: layer, prenorm: true}
  mqar: *synthetic
  parity: *synthetic
  even-pairs: *synthetic
  cycle: *synthetic
  modular-arithmetic: *synthetic
  word-problem: *synthetic

# The authors' defaults suit widths of hundreds. These shapes keep their intent at a width of about 30.
backbones:
  s5:  # One state serves all channels, so it must be larger.
    model: {d_state: 64}
    tasks:  # On long inputs the recurrence keeps a low rate of its own, as in the authors' recipes.
      image: {model: {d_state: 32}, train: {ssm_lr: 0.001}}
  lru:  # So few modes, spread around the whole circle, would leave none that is slow.
    model: {d_state: 64, layer_args: {max_phase: 0.314}}
    tasks:
      image: &slow-modes {model: {d_state: 32, layer_args: {r_min: 0.99, r_max: 0.9999}}, train: {ssm_lr: 0.001}}
  linoss:
    model: {d_state: 64, layer_args: {variant: damped, a_group: ssm, dt_group: dt, max_phase: 0.314}}
    tasks:
      image: *slow-modes
  mamba2:  # Each head draws one timescale, so the authors' width would leave the whole layer to a single draw.
    model: {layer_args: {head_width: 16}}
  mamba3:  # It learns to recall sooner with a short convolution, which its authors do without.
    tasks:
      mqar: &convolved {model: {block: conv-mlp}}
      selective-copying: *convolved
  deltanet:  # The authors' heads are wider than this whole model.
    model: {layer_args: {n_heads: 1}}
    tasks:
      mqar: &no-mlp {model: {block: residual}}
      selective-copying: *no-mlp
  transformer:
    model: {layer_args: {n_heads: 1}}
    train: {lr: 0.003}
    tasks:  # It learns to recall sooner with learned positions. On images, their table would take all the parameters.
      mqar: {model: {learned_positions: true, layer_args: {mlp_expansion: 0}}}
      selective-copying: {model: {learned_positions: true}}
  mingru:  # Otherwise the gates start by forgetting within two steps.
    model: &long-memory {layer_args: {max_timescale: 32}}
    tasks:
      image: &longer-memory {model: {layer_args: {max_timescale: 256}}}
  lstm:
    model: *long-memory
    tasks:
      image: *longer-memory
      mqar: {model: {block: residual}}  # In S4's block it stays near chance.
  longconv:
    tasks:
      image: {model: {taps: 100}}  # Whole kernels would leave a width of 2.
