"""Joins a study to words: names for what it found, and search by text."""
