"""A small sonar simulator: triangle meshes on a flat floor, imaged in range and bearing.

Coordinates are in metres, with z up, the floor at z = 0, and the sonar above the origin looking along y.
"""
