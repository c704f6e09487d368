"""Tasks that are drawn from a seed, with nothing to download."""
