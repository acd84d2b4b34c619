"""Grids and a head → CAVs, completeness and ConceptSHAP."""
