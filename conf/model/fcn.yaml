defaults:
  - common
  - _self_

name: fcn
encoder: vgg16
