defaults:
  - common
  - conversion
  - _self_
  - data: folder

run: ???      # a run directory; [A,B] or a directory of runs averages them
rename: null  # the run's class for one of the data's, as in 'rename={tyre:tire,fish:background}'
output_dir: outputs/evaluate
