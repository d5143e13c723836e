defaults:
  - common
  - _self_
  - data: simulated
  - split: scene
  - model: unet
  - augmentation: sacup_plus
  - recipe: fast
  - loss: default
  - optimizer: default
  - trainer: default
  - callbacks: default
  - logger: wandb
  - debug: none
  - experiment: null

fold: 0
seed: 0

mix:  # multiples of the training set's size
  real: 1.0
  synthetic: 1.0

self_training:  # on unlabelled frames, if there are any
  rounds: 0                # how often the teacher labels them; 0 ignores them
  start: 0.75              # the fraction of the steps before the first round
  unlabeled_fraction: 0.5  # of each batch
  min_confidence: 0.8      # objects that the teacher scores lower are ignored
  teacher_decay: 0.98      # of the moving average of the student's weights
  max_pixels: 200000000    # labelled in one round; larger pools are sampled

callbacks:  # the callbacks group adds to these
  best_checkpoint:  # selects the weights that are tested and saved
    _target_: sacup.training.callbacks.BestCheckpoint
    monitor: val/miou
    mode: max
  last_checkpoint:  # the state to resume from
    _target_: sacup.models.checkpointing.ResumeCheckpoint
    interval_seconds: 120

wandb:  # read by logger=wandb
  mode: offline  # or online, disabled
  project: ${oc.env:WANDB_PROJECT,sacup}
  entity: ${oc.env:WANDB_ENTITY,null}
  group: ${oc.select:experiment,${data.name}-${split.name}-${recipe.name}}
  tags: []
