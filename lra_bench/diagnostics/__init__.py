"""Look at the machine, the layers and their speed."""
