"""Label formats → images with masks."""
