defaults:
  - common
  - _self_

_target_: sacup.data.datasets.directory.DirectoryDataset
name: folder
root: null
images: null       # the frames' directory or a glob, within root. Found by name where not set.
labels: null       # likewise for the labels' directory or file
format: auto       # or masks, labelme, coco, yolo, cvat
classes: null      # names in id order, or each name with its mask value or colour
unpaired: auto     # or unlabeled, background, skip: how to treat a frame without a label
white_level: null  # the value that is white in frames of more than 8 bits
color_map: auto    # or luma, or the Matplotlib colour map in which colour frames are stored
conditions: null   # names of recording conditions, to search for in directory and file names
synthetic: null    # a directory of synthetic frames, for augmentation=supplied
