# No callbacks besides the two checkpoints in train.yaml, which every run has.
{}
