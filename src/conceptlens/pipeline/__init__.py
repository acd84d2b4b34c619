"""Joins labels, models, algorithms and the study."""
