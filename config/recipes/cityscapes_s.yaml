# The authors' Cityscapes recipe, for a GPU. They start from ImageNet, and this from ResNet-18.
variant: s
start: resnet18
epochs: 484
batch_size: 12
crop: [1024, 1024]
validate_every: 10

data:
  native_size: [2048, 1024]

loss:
  class_balance: 0.05  # weights near 1, as theirs are; the other terms default to the paper's

optimizer:
  name: sgd
  rate: 0.01
  weight_decay: 0.0005
