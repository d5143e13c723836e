_target_: sacup.training.config.DebugConfig
steps: null     # stop after this many
frames: null    # use at most this many frames in each of training, validation and test
overfit: false  # repeat the first batch
profile: false  # write profile.txt and a trace
