"""Hydra launcher plugins that skip finished runs and isolate failures."""
