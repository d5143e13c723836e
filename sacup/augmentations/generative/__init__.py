"""GAN-based augmentation: pix2pix and Sim2Real."""
