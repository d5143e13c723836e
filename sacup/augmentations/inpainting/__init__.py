"""Object removal and inpainting for background frames."""
