"""Crops + vocabulary → words. Only `towers` imports torch, and only once something has to be encoded."""
