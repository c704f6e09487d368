description: Name the symbol that stood 16,000 steps before the end, in a sequence as long as Path-X's.
extends: delay
source:
  length: 16384
  lag: 16000
  hold: 256
  size: {train: 4000, val: 200, test: 1000}
