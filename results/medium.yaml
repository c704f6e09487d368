description: The medium recipe on four tasks, two of them after an easier version of the same task.

base: {recipe: medium, model: diagonal}
include:
  - {task: [image, text]}
  - {task: listops-generated, pretrain.task: listops-easy}
  - {task: pathfinder-generated, pretrain.task: pathfinder-easy}
