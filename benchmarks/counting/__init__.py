"""Count what a step would launch and move on a GPU, without one."""
