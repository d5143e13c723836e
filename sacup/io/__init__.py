"""Atomic writes, serialization, output directories and the cache."""
