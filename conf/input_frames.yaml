# What is known about the unlabelled frames in `input`. A recording's own values take priority.
range: null             # metres from the sonar to the far edge of the frame
metres_per_pixel: null
geometry: auto          # fit a fan; or up, down, left, right, left_and_right, up_and_down, or a fan
white_level: auto       # the value that is white in frames of more than 8 bits
color_map: null         # auto, luma or a Matplotlib name; null is auto, or luma for a 0.2.0 model
