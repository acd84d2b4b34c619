"""Discovers a classifier's concepts without masks, with their completeness and ConceptSHAP."""
