defaults:
  - common
  - _self_

name: fpn
