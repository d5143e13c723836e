_target_: sacup.augmentations.cutout.CutOut
name: cutout
patches: 150
area: 0.25  # fraction of the frame, before overlap: 16 x 16 patches on 480 x 320
