"""Concept vectors: trained, discovered, described and applied to images."""
