"""Raw sonar recordings and video: one module per file format, and the rendering of pings as frames."""
