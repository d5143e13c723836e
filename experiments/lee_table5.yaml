# @package _global_
# Lee et al., Table 5: train on one condition's real frames, or on its synthetic ones. Each run is tested on
# all four conditions, which gives the train-by-test matrix.
defaults:
  - override /data: usi
  - override /split: given
  - override /model: fcn
  - override /recipe: lee

hydra:
  sweeper:
    params:
      split.conditions: "[RLS],[RHS],[PLS],[PHS]"
    grids:
      - {augmentation: baseline, mix.real: 1.0, mix.synthetic: 0.0}
      - {augmentation: pix2pix, mix.real: 0.0, mix.synthetic: 1.0}
