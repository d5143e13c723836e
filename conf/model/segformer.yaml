defaults:
  - common
  - _self_

name: segformer
