source: This project, for about an hour on one CPU core. Its figures are in docs/results.md.
reproduced: true
listed_tasks_only: true
made_for: [diagonal]

# No dropout: it removes whole channels, of which there are only 64, and slowed learning on text.
model: {d_model: 64, n_layers: 4, bidirectional: true}
train: {batch_size: 32, ssm_lr: 0.001, bucket: true}

tasks:
  image:
    model: {n_layers: 6}
    train: {epochs: 10, lr: 0.01}
  # Steps of up to 1 let a kernel tell neighbouring tokens apart from the start.
  text:
    model: {prenorm: true, d_state: 16, dt_min: 0.01, dt_max: 1.0}
    train: {epochs: 4, batch_size: 16, lr: 0.005, dt_lr: 0.01}
  listops-easy:
    model: &listops {d_state: 16, dt_min: 0.01, dt_max: 1.0}
    train: {epochs: 1, batch_size: 64, lr: 0.005, dt_lr: 0.01}
  listops-generated:
    model: *listops
    train: {epochs: 1, lr: 0.003, dt_lr: 0.01}
  pathfinder-easy:
    model: {prenorm: true}
    train: {epochs: 6, lr: 0.004}
  pathfinder-generated:
    model: {prenorm: true}
    train: {epochs: 3, lr: 0.004}

backbones:
  diagonal:
    tasks:
      image: &lin {model: {init: lin}}
      pathfinder-easy: *lin
      pathfinder-generated: *lin
  transformer:
    train: {lr: 0.001}

caveats:
  listops-generated: These settings assume a parent trained on listops-easy, given by train.init_from or a sweep's pretrain.task.
  pathfinder-generated: These settings assume a parent trained on pathfinder-easy, given by train.init_from or a sweep's pretrain.task.
