defaults:
  - common
  - _self_

runs: ???           # a directory of runs, searched recursively, or a list of directories
baseline: baseline  # the augmentation that differences are taken from
worst: 3            # worst predictions shown for each row of the comparison
output_dir: outputs/report
