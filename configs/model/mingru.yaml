model: {backbone: mingru}
