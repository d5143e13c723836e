early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/miou
  mode: max
  min_delta: 0.0
  patience: 3  # in validations, so raise recipe.validations
