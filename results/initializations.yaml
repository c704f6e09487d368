description: Eight initializations on grey CIFAR-10, for one epoch.

base: {task: image, recipe: small, train.epochs: 1}
zip:
  model:      [dense, dense,  dense,    dplr, diagonal, diagonal, diagonal, diagonal]
  model.init: [legs,  random, gaussian, legs, legs,     inv,      lin,      real]
grid:
  seed: [0, 1, 2]
