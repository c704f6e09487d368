model: {backbone: longconv}
