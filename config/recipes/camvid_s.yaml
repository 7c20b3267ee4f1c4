# The authors' CamVid recipe, for a GPU. They start from Cityscapes weights: add start=FILE.
variant: s
start: resnet18
epochs: 200
batch_size: 12
crop: [960, 720]
validate_every: 10

data:
  native_size: [960, 720]

optimizer:
  name: sgd
  rate: 0.005
  weight_decay: 0.0005
