description: One GPU for each run.

# Copy this file and fill in what your cluster needs. What is left out takes the cluster's default.
# partition: gpu
# account: my-lab
# qos: normal
# gpu_option: gres
# setup: [module load cuda]
# directives: [--constraint=a100]

time: "12:00:00"
gpus_per_node: 1
cpus_per_task: 4
memory: 32G
max_concurrent: 16

tasks:
  pathx: {time: "24:00:00", memory: 64G}
