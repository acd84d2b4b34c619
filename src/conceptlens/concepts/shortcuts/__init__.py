"""Finds what drives a class without showing it, proves that by editing images, and repairs the model."""
