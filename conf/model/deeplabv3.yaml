defaults:
  - common
  - _self_

name: deeplabv3
