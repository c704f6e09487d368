"""Sweeps on Slurm: the profile, the scripts, their submission, and what a job does."""
