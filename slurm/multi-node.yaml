description: Two nodes with four GPUs each for each run.

time: "12:00:00"
nodes: 2
gpus_per_node: 4
cpus_per_task: 4
memory: 96G
max_concurrent: 2

# If ranks on different nodes cannot reach each other, name the network that joins them.
# setup: [export GLOO_SOCKET_IFNAME=ib0 NCCL_SOCKET_IFNAME=ib0]
