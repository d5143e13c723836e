"""pix2pix and CUT networks and their training."""
