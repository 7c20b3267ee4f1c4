# The default model's last cycle, with streets from other places, given as --unlabelled.
# Add start=FILE, with the result of `default_pruned`.
base: default_pruned
prune: 0
hints: null
epochs: 108
epoch_images: 960
batch_size: 12
seed: 3

# benchmarks/layers.py shows what each stage costs.
widths: {stem: 16, fusion: 64, boundary5: 16, boundary_head: 16}

teacher:
  backbone: facebook/dinov2-base
  pixels: 172800  # 480 x 360
  frames: 1200
  fitting_frames: 468
  views: 1
  close_ups: 330
  head_width: 64
  head_steps: 2500
  own_share: 0.5

data:
  wall_share: 0.05

loss:
  auxiliary_weight: 0  # the hints do its job

augment:
  rare_class_share: 0.4
  paste_share: 0.3

finish:
  epochs: 4
