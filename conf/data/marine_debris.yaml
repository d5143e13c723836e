defaults:
  - folder
  - _self_

_target_: sacup.data.datasets.marine_debris.MarineDebris
name: marine_debris
classes: [background, bottle, can, chain, drink-carton, hook, propeller, shampoo-bottle, standing-bottle, tire, valve, wall]
rules:
  bottle:          {paste: true,  shadow: true,  brightness: difference}
  can:             {paste: true,  shadow: true,  brightness: difference}
  chain:           {paste: true,  shadow: false, brightness: difference}
  drink-carton:    {paste: true,  shadow: true,  brightness: difference}
  hook:            {paste: true,  shadow: true,  brightness: difference}
  propeller:       {paste: true,  shadow: true,  brightness: difference}
  shampoo-bottle:  {paste: true,  shadow: false, brightness: ratio}
  standing-bottle: {paste: true,  shadow: false, brightness: ratio}
  tire:            {paste: true,  shadow: true,  brightness: difference}
  valve:           {paste: true,  shadow: false, brightness: difference}
  wall:            {paste: false, shadow: false, brightness: difference}
download:  # used when root is not given
  url: https://github.com/mvaldenegro/marine-debris-fls-datasets.git
  commit: ce447b0fbb3290f29f841d31d74aba11bc72739b
  folder: md_fls_dataset/data/watertank-segmentation
  trees:
    Images: 60662b1b5442ca78f7cdb7a9ce4a0cfe5c42ebc6
    Masks: b817e0bd9c4742678e3799aa8830643a3e413e6a
