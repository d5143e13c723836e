defaults:
  - common
  - _self_

_target_: sacup.data.splits.KFoldSplitter
name: random
unit: frame
folds: 5
