description: Generated ListOps with expressions of up to 127 tokens, a first step towards the long ones.
extends: listops-generated
source:
  size: {train: 400000, val: 2000, test: 2000}
  min_length: 8
  max_length: 128
