# @package _global_
# mIoU against the number of labels, by selection and self-training, and an ablation at 56 selected labels.
defaults:
  - override /data: marine_debris
  - override /split: random

hydra:
  sweeper:
    params:
      fold: range(3)
    grids:
      - split.label_count: 22,56,112
        split.label_selection: random,coverage
        self_training.rounds: 0,2
      - split.label_count: 56
        split.label_selection: coverage
        augmentation: baseline,ta
      - split.label_count: 56
        split.label_selection: coverage
        augmentation.objects: "[0,0]"
