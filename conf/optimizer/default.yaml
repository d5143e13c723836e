_target_: null  # muon.yaml's if recipe.muon is true, otherwise adamw.yaml's
lr: ${recipe.learning_rate}
weight_decay: ${recipe.weight_decay}
