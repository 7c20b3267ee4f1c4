# The default model's third cycle. Add start=FILE, with the result of `default_polish`.
base: default_polish
prune: 0.5
hints: facebook/dinov2-small
epochs: 126
seed: 2

loss:
  hint_weight: 2

optimizer:
  pretrained_factor: 1
  weight_decay: 0.1
  warmup_share: 0.02
  average_share: 0.03

finish:
  epochs: 6
