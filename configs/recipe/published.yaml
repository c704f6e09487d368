# docs/configuration.md lists where these runs still depart from the published ones.
source: state-spaces/s4 at v3.0.0, configs/experiment/lra/s4-lra-*.yaml; for scifar, cifar/s4-cifar at e757cef
reproduced: false
listed_tasks_only: true
stand_ins: {listops-generated: listops, pathfinder-generated: pathfinder, pathx-generated: pathx}

model: {d_state: 64, n_layers: 6, bidirectional: true}
train: {lr: 0.01, ssm_lr: 0.001, dt_lr: 0.01, weight_decay: 0.05, weight_decay_on: all}

tasks:
  listops:
    model: {n_layers: 8, d_model: 128, norm: batch, prenorm: false}
    train: {batch_size: 50, epochs: 40, warmup_steps: 1000, schedule_steps: 80000}
  text:
    model: {d_model: 256, norm: batch, prenorm: true}
    train: {batch_size: 16, epochs: 32, warmup_steps: 1000, schedule_steps: 50000}
  retrieval:
    model: {d_model: 256, norm: batch, prenorm: true}
    train: {batch_size: 64, epochs: 20, warmup_steps: 2500, schedule_steps: 50000}
  image:
    model: {d_model: 512, n_ssm: 2, norm: layer, prenorm: false, dropout: 0.1}
    train: {batch_size: 50, epochs: 200, warmup_steps: 1000, schedule_steps: 200000}
  pathfinder:
    model: {d_model: 256, norm: batch, prenorm: true, pool: last}
    train: {lr: 0.004, dt_lr: 0.001, weight_decay: 0.03, batch_size: 64, epochs: 200,
            warmup_steps: 2500, schedule_steps: 500000}
  pathx:
    model: {d_model: 256, norm: batch, prenorm: true, dt_min: 0.0001}
    train: {lr: 0.0005, ssm_lr: 0.0005, dt_lr: 0.0005, batch_size: 16, epochs: 50,
            warmup_steps: 10000, schedule_steps: 500000}
  scifar:
    model: {d_model: 512, n_ssm: 2, norm: layer, prenorm: false, dropout: 0.1, clip_b: 2.0}
    train: {dt_lr: 0.001, weight_decay_on: matrices+skip, batch_size: 50, epochs: 200,
            warmup_steps: 900, schedule_steps: 180000}
