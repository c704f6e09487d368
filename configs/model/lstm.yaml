model: {backbone: lstm}
