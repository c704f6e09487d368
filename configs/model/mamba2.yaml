model: {backbone: mamba2}
