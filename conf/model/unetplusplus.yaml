defaults:
  - common
  - _self_

name: unetplusplus
