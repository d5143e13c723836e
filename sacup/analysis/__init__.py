"""Statistics of labelled frames, the label audit and frame selection."""
