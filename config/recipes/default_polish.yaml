# The default model's second, short cycle. Add start=FILE, with the result of `default`.
base: default
start: default
epochs: 32
seed: 1

augment:
  paste_share: 0.4

optimizer:
  rate: 0.002
  warmup_share: 0.05
  average_share: 0.04

finish:
  epochs: 4
