_target_: sacup.training.losses.CrossEntropyDiceLoss
dice_weight: ${recipe.dice}
