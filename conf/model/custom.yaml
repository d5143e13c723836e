defaults:
  - common
  - _self_

name: custom
network: ???  # the import path of an nn.Module subclass, called as Network(class_count, **options)
encoder: null
pretrained: false
