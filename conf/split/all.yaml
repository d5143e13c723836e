# Trains on every labelled frame. There is no validation or test score.
defaults:
  - common
  - _self_

_target_: sacup.data.splits.TrainOnlySplitter
name: all
unit: frame
folds: 1
