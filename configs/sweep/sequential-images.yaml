description: Sequential MNIST, permuted MNIST and sequential CIFAR-10 on three backbones.

# No recipe is named, so each task takes its published one, or `small` where there is none.
grid:
  task: [smnist, psmnist, scifar]
  model: [dense, dplr, diagonal]
  seed: [0, 1, 2]
