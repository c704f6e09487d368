source: This project, for two CPU cores. Its figures are in docs/results.md.
reproduced: true

# The norm and the weight decay are each backbone's own.
model: {d_model: 64, n_layers: 4, d_state: 64, bidirectional: true}
train: {epochs: 2, batch_size: 32, lr: 0.01, ssm_lr: 0.001, bucket: true}

tasks:
  delay:
    model: {d_model: 32, n_layers: 2, pool: last}
    train: {epochs: 1}
  delay-long:
    model: {d_model: 32, n_layers: 2, pool: last, prenorm: true, dt_min: 0.00003, dt_max: 0.01}
    train: {batch_size: 8}
  smnist: &mnist
    model: {d_state: 32}
  psmnist: *mnist
  image: &cifar
    train: {epochs: 4}
  scifar: *cifar
  text:
    model: {prenorm: true, d_state: 32}
    train: {epochs: 4, batch_size: 16}
  text-pairs:
    model: {n_layers: 2, prenorm: true, d_state: 32}
    train: {epochs: 3}
  listops: &listops
    model: {d_model: 32, d_state: 32}
    train: {epochs: 1, mask_rate: 0.1}
  listops-generated: *listops
  pathfinder-easy:
    model: {prenorm: true}
    train: {lr: 0.004}
  pathx: &pathx
    model: {prenorm: true, dt_min: 0.0001}
    train: {batch_size: 8}
  pathx-generated: *pathx
  fsdd: &speech
    model: {prenorm: true}
    train: {epochs: 10, batch_size: 16}
  speech-commands: *speech
  copying: &synthetic
    model: &one-way {n_layers: 2, d_state: 32, bidirectional: false, norm: layer, prenorm: true}
    train: {epochs: 1}
  selective-copying: *synthetic
  induction-heads: *synthetic
  mqar: *synthetic
  adding: *synthetic
  parity-easy: *synthetic
  # One validation, at the end: the short words are all right long before the long ones are.
  parity: &tracking
    model: *one-way
    train: {max_steps: 4000, validate_every: 4000}
  even-pairs: *tracking
  cycle: *tracking
  modular-arithmetic: *tracking
  word-problem: *tracking

# Most rates are the best of three in a trial of 120 steps on smnist: they work, and need not be the best for a whole run.
# On the synthetic tasks, mamba2 is unreliable at 0.01, and lstm stays at chance at the 0.03 that suits it on MNIST.
backbones:
  diagonal:
    tasks:
      pathfinder-easy: &lin {model: {init: lin}}
      fsdd: *lin
      speech-commands: *lin
  transformer:
    train: {lr: 0.001}
  s5:
    train: {lr: 0.03}
  lru:
    train: {lr: 0.01}
  linoss:
    model: {layer_args: {variant: damped, a_group: ssm, dt_group: dt}}
    train: {lr: 0.01}
  mamba2:
    train: {lr: 0.003}
    tasks: &narrow  # These blocks are far larger than the others at one width.
      smnist: {model: {d_model: 32}}
      psmnist: {model: {d_model: 32}}
  mamba3:
    train: {lr: 0.003}
    tasks: *narrow
  mingru:
    train: {lr: 0.003}
    tasks: *narrow
  deltanet:
    train: {lr: 0.003}
    tasks:
      smnist: {model: {d_model: 32}}
      psmnist: {model: {d_model: 32}}
      # Chosen on other seeds, and long words other than the test's. Two blocks fit the short words, and carry less far.
      parity-easy: {model: {n_layers: 1}, train: {lr: 0.01}}
  lstm:
    train: {lr: 0.003}
    tasks:
      smnist: &faster {model: {d_model: 32}, train: {lr: 0.03}}
      psmnist: *faster
      parity-easy: {}
      # Chosen by cycle's score on long words. With a stronger readout it learns to count, which fails on them.
      parity: &automaton {model: {n_layers: 1, block: residual}, train: {lr: 0.01, weight_decay: 0.3}}
      even-pairs: *automaton
      cycle: *automaton
      modular-arithmetic: *automaton
      word-problem: *automaton

caveats:
  pathfinder: &at-chance This recipe has not been seen to leave chance on Pathfinder or Path-X. It does on task=pathfinder-easy, with model=diagonal.
  pathfinder-generated: *at-chance
  pathx: *at-chance
  pathx-generated: *at-chance
  parity: With this recipe, only lstm and deltanet with negative_eigenvalues have been seen to leave chance on parity. task=parity-easy is learned far sooner.
  modular-arithmetic: This recipe has not been seen to leave chance on the long expressions. The papers train on up to 200 times the examples.
