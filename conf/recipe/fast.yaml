# Minutes on two cores, with the same number of steps for every augmentation.
defaults:
  - gans: fast
  - _self_

_target_: sacup.training.config.RecipeConfig
name: fast
steps: 2400
epochs: null
batch: 32
shrink: auto         # 2 halves the resolution, 1 keeps it; auto halves it unless a class is small or thin
crop: auto           # a side in pixels; auto follows the objects' size; null is whole frames
near_objects: 0.75   # the fraction of crops that are taken around an object
wide_finish: 0.3     # the last fraction of the steps, on whole frames with batch norm frozen
real_finish: true    # those are real frames, unless mix.real is 0
balance_classes: true
fresh: true          # new synthetic frames at every step, and not a fixed set
muon: true           # orthogonalised steps for the convolutions, and AdamW for the rest
learning_rate: 2.5e-3
one_cycle: true
decay: 1.0           # of the learning rate, each epoch
weight_decay: 0.01   # of the weights that AdamW trains
dice: 1.0            # the weight of the Dice loss beside cross-entropy
he_init: false
background_bias: 4.0
validations: 3       # null is after every epoch

# Other groups take their defaults from these.
pretrained: true
unet_decoder: [0, 96, 48, 32, 0]  # channels from coarse to fine; 0 leaves a level out
