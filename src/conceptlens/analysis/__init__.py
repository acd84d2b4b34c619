"""Vectors and labels → clusters, metrics and outliers."""
