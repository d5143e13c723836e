"""Pure kernels for sonar geometry, blending and shadows, and the simulator."""
