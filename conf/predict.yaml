defaults:
  - common
  - input_frames
  - conversion
  - _self_

run: ???           # a run directory; [A,B] or a directory of runs averages them
input: ???         # an image, a video, a recording or a directory of them; or [A,B]
output_dir: outputs/predict
overlays: true
video: false       # also write each video or recording as an MP4 with overlays
annotations: null  # or labelme, coco, cvat, yolo: pre-labels to correct in that tool
min_area: 16       # pixels; smaller regions stay in the mask and are not listed as objects
