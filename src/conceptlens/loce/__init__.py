"""Grids and masks → vectors, and the global baselines.

Shapes: B images, V views of each (1, except for context-free LoCEs), h × w cells, C channels, n samples.
Grids arrive as B × C × h × w and are used as `views`, B × V × h × w × C.
"""
