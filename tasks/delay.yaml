description: Name the symbol that stood a fixed lag before the end.
source: {kind: delay, length: 256, lag: 200, hold: 16}
