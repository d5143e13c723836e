defaults:
  - common
  - _self_

name: upernet
