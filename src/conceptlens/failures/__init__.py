"""Predictions against labels: scores, errors, slices, and comparing two models."""
