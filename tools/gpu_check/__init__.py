"""`make gpu-check`: try everything that needs a GPU, in short stages, and keep the evidence in one folder."""
