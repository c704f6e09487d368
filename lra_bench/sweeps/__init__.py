"""Sweep files, their manifests, the local and Slurm launchers, and the state of every run."""
