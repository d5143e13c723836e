# Each number is the maximum change in either direction. A factor of 1 changes nothing.
_target_: sacup.augmentations.copy_paste.sacup_plus.SACuPPlus
name: sacup_plus
view:  # of the whole frame
  pan: 0.2       # about the apex, as a fraction of the aperture
  orbit: 10      # degrees about the centre of the fan
  advance: 0.1   # along the centre beam, as a fraction of the fan's extent in range
  zoom: 1.2
  mirror: 0.5    # the probability of a mirror image about the centre beam
objects: [1, 5]  # minimum and maximum number added to a frame
adjust_brightness: true  # match each object to the background at its new position
shadow: true     # also paste its recorded shadow
variation:  # of each added object
  turn: 15       # degrees, in addition to facing the sonar
  scale: 1.2
  stretch: 1.15  # in range only
  echo: 1.3
gain:
  overall: 1.3
  by_range: 1.3
  speckle: 0.15  # standard deviation of the multiplicative noise in half of the frames
crops: 1         # consecutive training crops that share one synthetic frame
