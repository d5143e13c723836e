defaults:  # each object gets TA's transform, about its centre
  - ta
  - _self_

_target_: sacup.augmentations.objectaug.ObjectAug
name: objectaug
