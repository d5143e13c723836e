_target_: torch.nn.CrossEntropyLoss
ignore_index: 255
label_smoothing: 0.0
