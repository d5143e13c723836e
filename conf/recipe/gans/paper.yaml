# @package recipe
# The augmentations that train a GAN select conf/gan/*-paper.yaml.
gans: paper
