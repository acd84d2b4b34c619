"""Joins a study to a detector's predictions."""
