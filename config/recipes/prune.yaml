# A faster copy of a model of yours. Add start=FILE, and give the data that it was trained on.
base: finetune
prune: 0.5
epochs: 12

loss:
  distillation_weight: 1

optimizer:
  rate: 0.002
