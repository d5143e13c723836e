defaults:
  - common
  - _self_

name: pan
