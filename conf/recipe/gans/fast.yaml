# @package recipe
# The augmentations that train a GAN select conf/gan/*-fast.yaml.
gans: fast
