description: Name the symbol that stood a fixed lag before the end.
source:
  kind: delay
  length: 256
  lag: 200
  hold: 16     # Steps for which each symbol is held.
  symbols: 8
  size: {train: 8000, val: 500, test: 1000}
input: {kind: tokens, end_token: false}
