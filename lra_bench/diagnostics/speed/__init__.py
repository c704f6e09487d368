"""The efficiency table: time and peak memory of the kernel, the block and the training step."""
