# SACuP names pix2pix and gives no settings, so these are the usual ones of pix2pix.
name: inpainter-paper
steps: null
epochs: 200
batch: 1
crop: null
resize: null
width: 64
depth: 8
normalise: true
guided: false
speckle: false
rate: 2.0e-4
decay: 0.5
content_weight: 100.0
dropout_blocks: 3
l1_cell: 1
