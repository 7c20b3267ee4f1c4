# Your own classes, from some tens of labelled images, in a few minutes on two cores.
start: default  # the packaged model; start=resnet18 is free of CamVid's non-commercial licence
epochs: 8
epoch_images: 480  # however many images you have
batch_size: 8
crop: [320, 320]

loss:
  auxiliary_weight: 0  # the packaged models have no such head
  boundary_weight: 5
  boundary_aware_weight: 0
  lovasz_weight: 0.75
  ohem_threshold: 1
  class_balance: 0.25
  stride: 2
  centred_cells: true

augment:
  scale: [0.75, 1.35]
  stretch: 0.05
  rotation_degrees: 3
  rare_class_share: 0.5
  exposure: 0.2
  # Hue stays as it is, because it may be what tells your classes apart.
  saturation: 0
  tint: 0
  degradation: 0.1

optimizer:
  name: muon
  rate: 0.003
  pretrained_factor: 1  # your scenes may look nothing like a street
  weight_decay: 0.05
  warmup_share: 0.05

finish:
  epochs: 1
  batch_size: 4
