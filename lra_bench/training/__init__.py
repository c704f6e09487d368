"""One run, from its config to its record. The only package that imports Lightning."""
