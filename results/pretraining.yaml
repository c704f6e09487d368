description: HiPPO and a random matrix after an epoch of masked pretraining, with the model of hippo.yaml.

base: {task: image, recipe: small, model: dplr, model.d_model: 32, model.n_layers: 2, model.d_state: 16, train.epochs: 1}
grid:
  model.init: [legs, random]
  seed: [0, 1, 2]
pretrain: {train.objective: masked}
tune:
  train.lr: [0.003, 0.01, 0.03]
