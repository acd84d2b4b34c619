"""A model's outputs, read as each image's class, mask or boxes. `values` needs no torch."""
