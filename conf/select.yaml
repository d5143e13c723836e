defaults:
  - common
  - input_frames
  - conversion
  - data: folder
  - _self_

input: ???            # images, video, recordings or a directory of them; or [A,B]
count: 30
run: null             # a run that pre-labels the frames; those on which it is uncertain are favoured
annotations: labelme  # the format of its pre-labels; or coco, cvat, yolo
output_dir: outputs/select

data:  # data.root holds the frames that are already labelled
  max_unlabeled: 0
