"""One run from start to end: its ranks, its folder, and exact stopping and resuming."""
