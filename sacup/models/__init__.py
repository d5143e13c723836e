"""Segmenters and image translators."""
