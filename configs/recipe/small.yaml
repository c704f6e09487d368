source: This project. Sized to finish in minutes on two CPU cores.

model: {d_model: 64, n_layers: 4, d_state: 64, norm: batch, bidirectional: true}
train: {epochs: 2, batch_size: 32, lr: 0.01, ssm_lr: 0.001, weight_decay: 0.05, bucket: true}

tasks:
  delay:
    model: {d_model: 32, n_layers: 2, pool: last}
    train: {epochs: 1}
  pathx: &long
    model: {dt_min: 0.0001}
    train: {batch_size: 8}
  pathx-generated: *long
