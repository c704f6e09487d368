model: {backbone: dense}
