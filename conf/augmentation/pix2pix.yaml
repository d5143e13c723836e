defaults:
  - /gan@gan: pix2pix-${recipe/gans}
  - _self_

_target_: sacup.augmentations.generative.pix2pix.Pix2PixAugmentation
name: pix2pix
pool: 2  # frames generated for each training frame
poses:
  rotation: 45.0  # maximum absolute angle in degrees
  scale: [0.8, 1.2]
  shift: 0.15     # maximum, as a fraction of the frame's height and width
