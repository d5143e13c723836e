"""Frames, readers, scenes, splits and the audit."""
