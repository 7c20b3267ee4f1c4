# Your own classes, from a few masks or strokes and many unlabelled frames, in minutes on two cores.
base: finetune
epochs: 12

teacher:
  backbone: facebook/dinov2-small

data:
  holdout_share: 0.25

loss:
  hint_weight: 1
