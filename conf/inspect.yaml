defaults:
  - common
  - _self_
  - data: simulated
  - split: scene

fold: 0
pictures: 60  # suspect frames shown on the page; all are listed
output_dir: outputs/inspect
