defaults:
  - /gan@gan: inpainter-${recipe/gans}  # used by inpaint=pix2pix only
  - _self_
  - optional /gan/recipe@_here_: ${recipe}

_target_: sacup.augmentations.copy_paste.sacup.SACuP
name: sacup
adjust_brightness: true
shadow: true
inpaint: quick           # or pix2pix (the default under recipe=paper), none
selection: proportional  # classes in proportion to their object counts; or uniform, balancing
objects: [1, 3]          # minimum and maximum number per frame
tries: 16                # positions tried before an object is dropped
keep_regions: false      # leave walls and other regions in the backgrounds, with their labels
