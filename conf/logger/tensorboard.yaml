# Needs the tensorboard package.
_target_: pytorch_lightning.loggers.TensorBoardLogger
name: tensorboard
version: ""  # a resumed run continues its curves
default_hp_metric: false
