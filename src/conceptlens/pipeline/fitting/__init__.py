"""Fits a study: plans, batches, resuming and Ray."""
