description: The small recipe on MNIST with each backbone, and on three more tasks with one.

base: {recipe: small}
grid:
  task: [smnist, psmnist]
  model: [dense, dplr, diagonal]
include:
  - {task: [image, text, listops-generated], model: diagonal}
