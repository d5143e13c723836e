# Lee et al., Table 1.
name: pix2pix-paper
steps: null
epochs: 150
batch: 1
crop: null
resize: [512, 256]
width: 64
depth: 8
normalise: true
guided: false
speckle: false
rate: 4.0e-4
decay: 0.0
content_weight: 100.0
dropout_blocks: 7
l1_cell: 1
