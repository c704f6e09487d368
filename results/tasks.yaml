description: The small recipe on MNIST with most backbones, and on six more tasks with one.

base: {recipe: small}
grid:
  task: [smnist, psmnist]
  model: [dense, dplr, diagonal]
include:
  - {task: [image, text, text-pairs, listops-generated, pathfinder-easy, delay-long], model: diagonal}
  - {task: smnist, model: [s5, mamba2]}
