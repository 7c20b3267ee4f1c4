# The `fast` model: taught as the default is, with fewer blocks and narrower ones.
base: default_taught
epochs: 150
seed: 4

depths: {trunk1: 1, trunk2: 1, detail3: 1, detail4: 1, context3: 2, context4: 2}
widths: {detail3: 16, detail4: 16, detail5: 16, main_head: 32}

optimizer:
  rate: 0.003
  weight_decay: 0.05

finish:
  epochs: 5
