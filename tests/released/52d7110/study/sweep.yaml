description: Every model on padded text, and a run for each other kind of input and of setting.
base:
  task: reviews.yaml
  recipe: small
  model.d_model: 8
  model.n_layers: 2
  model.d_state: 4
  model.dropout: 0.1
  train.epochs: 3
  train.batch_size: 8
  trainer.accelerator: cpu
  trainer.log_every: 2
  trainer.progress: false
grid:
  model: [dense, dplr, diagonal, longconv, transformer]
include:
  - {task: waves.yaml, model: dplr, model.init: legt, model.bidirectional: false, model.norm: layer, model.prenorm: true}
  - {task: shapes.yaml, model: dense, model.init: random, model.n_ssm: 2, train.clip_norm: 0.5, trainer.accumulate: 2}
  - {task: pairs.yaml, model: diagonal, model.init: lin, model.taps: 4, model.pool: last, seed: 1}
  - {task: recall.yaml, model: dense, model.backbone: "released_layers:ShortConvolution", model.layer_args.span: 5}
