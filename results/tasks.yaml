description: The small recipe on MNIST with most backbones, and on four more tasks with one.

base: {recipe: small}
grid:
  task: [smnist, psmnist]
  model: [dense, dplr, diagonal]
include:
  - {task: [image, text-pairs, pathfinder-easy, delay-long], model: diagonal}
  - {task: smnist, model: [s5, mamba2]}
