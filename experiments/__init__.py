"""Sweep files, published numbers and measured results."""
