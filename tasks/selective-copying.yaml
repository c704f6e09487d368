description: Repeat, in order, the tokens that lie scattered among blanks.
source:
  kind: copying
  selective: true
  tokens: 8     # The Mamba paper has 16 tokens in about 4,096 steps.
  blanks: 48
  symbols: 16
  size: {train: 64000, val: 500, test: 1000}
input: {kind: tokens, end_token: false}
objective: tagging
