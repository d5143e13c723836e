# SACuP names CUT and gives no settings, so these are the usual ones of CUT.
name: cut-paper
steps: null
epochs: 400
batch: 1
crop: 256
resize: null
width: 64
depth: 9
normalise: true
guided: false
speckle: false
rate: 2.0e-4
decay: 0.5
content_weight: 1.0
patches: 256
