_target_: sacup.models.segmenter.ModelConfig
encoder: resnet18
pretrained: ${recipe.pretrained}
options: {}      # for the network's constructor
init_from: null  # a finished run to fine-tune; classes are matched by name
