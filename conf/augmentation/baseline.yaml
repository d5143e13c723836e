# @package _global_
augmentation:
  _target_: sacup.augmentations.baseline.Baseline
  name: baseline
mix:
  synthetic: 0.0
