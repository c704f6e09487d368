"""Settings of runs and definitions of tasks, validated without importing torch."""
