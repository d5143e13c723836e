_target_: segmentation_models_pytorch.losses.FocalLoss
mode: multiclass
ignore_index: 255
gamma: 2.0
