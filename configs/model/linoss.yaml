model: {backbone: linoss}
