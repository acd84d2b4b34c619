"""Crops and a vocabulary → words."""
