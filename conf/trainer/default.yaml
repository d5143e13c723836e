# Arguments of Lightning's Trainer. Add others with a plus: +trainer.deterministic=true.
_target_: pytorch_lightning.Trainer
accelerator: ${device}
devices: 1       # more than one trains with DDP, with a batch on each device
precision: auto  # bf16-mixed where the hardware has it, otherwise 32-true; or 16-mixed
max_steps: null  # replaces the recipe's length
accumulate_grad_batches: 1
gradient_clip_val: null
log_every_n_steps: 20
