defaults:
  - common
  - input_frames
  - conversion
  - data@sample: simulated
  - _self_

run: ???            # a run directory; [A,B] or a directory of runs averages them
input: null         # your images, video or recordings, on which the file is checked and timed
precision: float32  # or int8, calibrated on input
output_dir: outputs/export
sample:             # the simulated frames that are used without input
  frames: 4
  size: [480, 320]
