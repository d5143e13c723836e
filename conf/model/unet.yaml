defaults:
  - common
  - _self_

name: unet
options:
  decoder_channels: ${recipe.unet_decoder}
