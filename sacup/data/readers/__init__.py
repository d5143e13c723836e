"""Image, mask and annotation files as labelling tools write them."""
