# @package _global_
# Lee et al., Table 6: training sets of equal size from all four conditions, tested on each.
defaults:
  - override /data: usi
  - override /split: given
  - override /model: fcn
  - override /recipe: lee

hydra:
  sweeper:
    params:
      augmentation: pix2pix
    grids:
      - {mix.real: 1.0, mix.synthetic: 0.0, augmentation: baseline}  # T_Real
      - {mix.real: 0.0, mix.synthetic: 1.0}                          # T_Synth
      - {mix.real: 0.5, mix.synthetic: 0.5}                          # T_Aug
