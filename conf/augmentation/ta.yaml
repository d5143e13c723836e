_target_: sacup.augmentations.traditional.TraditionalAugmentation
name: ta
rotation: 15  # maximum absolute angle in degrees
scale: [0.8, 1.2]
shift: 0.03   # maximum, as a fraction of the frame's height and width
flip: 0.5     # the probability of a horizontal flip
