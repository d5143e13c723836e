defaults:
  - common
  - _self_

name: pspnet
