source: {kind: folder, path: /elsewhere/shapes.zip}
input: {kind: pixels, color: gray, order: bit-reversal}
