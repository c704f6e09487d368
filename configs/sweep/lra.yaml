description: The six Long Range Arena tasks on three backbones, with the published recipes. Needs GPUs.

base: {recipe: published}
grid:
  task: [listops, text, retrieval, image, pathfinder, pathx]
  model: [dense, dplr, diagonal]
  seed: [0, 1, 2]
