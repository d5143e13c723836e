# @package hydra.sweeper
# `train` returns validation mIoU, and the plugin minimizes by default.
direction: maximize
