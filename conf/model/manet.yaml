defaults:
  - common
  - _self_

name: manet
