geometry: auto          # or parallel, up, down, left, right, left_and_right, up_and_down, or a fan
metres_per_pixel: null  # the scale of frames for which no recording states one
rules: {}               # per class: paste, shadow, brightness. Measured where not set.
exclude: null           # frame names to exclude, or a text file of them
unlabeled: null         # unlabelled images, video or recordings: a path or a list of paths
max_unlabeled: 5000     # above this count, an evenly spaced sample of the unlabelled frames is used
