defaults:
  - common
  - _self_

_target_: sacup.data.splits.KFoldSplitter
name: scene
unit: scene
folds: 5
