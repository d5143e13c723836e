defaults:
  - common
  - _self_

name: linknet
