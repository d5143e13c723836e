_target_: sacup.augmentations.cutmix.CutMix
name: cutmix
area: 0.25  # fraction of the frame
