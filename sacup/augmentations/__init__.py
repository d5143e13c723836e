"""Augmentation methods, which all implement the interface in `base`."""
