description: Four GPUs on one node for each run.

time: "12:00:00"
gpus_per_node: 4
cpus_per_task: 4
memory: 96G
max_concurrent: 4
