"""Grids and masks → vectors, and the global baselines."""
