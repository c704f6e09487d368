model: {backbone: s5}
