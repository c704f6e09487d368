description: Runs of tasks.yaml with every kernel cut to 16 steps each way.

base: {recipe: small, model: diagonal, model.taps: 16}
grid:
  task: [delay-long, text-pairs, listops-generated]
