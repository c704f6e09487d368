description: Runs of tasks.yaml and medium.yaml with every kernel cut to 16 steps each way.

base: {model: diagonal, model.taps: 16}
include:
  - {recipe: small, task: [delay-long, smnist, psmnist, image, text-pairs]}
  - {recipe: medium, task: [text, pathfinder-easy]}
  - {recipe: medium, task: listops-generated, pretrain.task: listops-easy}
