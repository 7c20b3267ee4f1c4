# The default model: PIDNet-S on CamVid's train and val, in about an hour and a half on two cores.
variant: s
start: resnet18
epochs: 230
batch_size: 8
crop: [320, 320]

data:
  train_splits: [train, val]
  validation_split: null
  rendered_share: 0.03  # so that the demo's rendered street looks right
  native_size: [640, 480]

loss:
  boundary_weight: 5
  boundary_aware_weight: 0
  lovasz_weight: 0.75
  ohem_threshold: 1
  class_balance: 0.25
  stride: 2
  centred_cells: true

augment:
  scale: [0.7, 1.5]
  stretch: 0.1
  rotation_degrees: 4
  rare_class_share: 0.5
  exposure: 0.35
  saturation: 0.4
  tint: 0.08
  degradation: 0.15

optimizer:
  name: muon
  rate: 0.003
  pretrained_factor: 0.3
  weight_decay: 0.05
  warmup_share: 0.02

finish:
  epochs: 14
  batch_size: 4
