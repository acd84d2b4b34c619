"""Intervals, tests, and the one policy on significance."""
