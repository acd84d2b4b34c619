"""A model → grids, receptive fields and the rest of the network."""
