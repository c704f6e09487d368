model: {backbone: lru}
