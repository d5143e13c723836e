defaults:
  - common
  - _self_

_target_: sacup.data.splits.PredefinedSplitter
name: given
unit: scene  # or frame; for the validation fold, where the data has none
folds: 4
