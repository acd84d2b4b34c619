"""Slices: objects with something in common, on which a model fails more than concept and size predict."""
