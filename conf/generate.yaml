defaults:
  - common
  - _self_
  - data: simulated
  - split: scene
  - augmentation: sacup_plus
  - recipe: fast

count: 100
fold: 0        # only this fold's training frames are used
seed: 0
explain: null  # the index of a frame that stages.png shows after each stage of its synthesis
output_dir: outputs/generate
