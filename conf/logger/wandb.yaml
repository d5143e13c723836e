_target_: sacup.training.loggers.WandbRunLogger
mode: ${wandb.mode}
project: ${wandb.project}
entity: ${wandb.entity}
group: ${wandb.group}
tags: ${wandb.tags}
