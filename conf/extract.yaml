defaults:
  - common
  - _self_

input: ???         # a recording, a video or a directory of them; or [A,B]
output_dir: outputs/extract
stride: 1          # keep every Nth frame of a fan or video; side-scan tiles are always all kept
white_level: null  # the value that becomes 255 in 16-bit video; null infers it from the first frames
