"""How much each concept drives a class, a detection or a class's pixels. See docs/attribution.md."""
