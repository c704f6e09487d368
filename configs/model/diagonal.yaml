model: {backbone: diagonal}
