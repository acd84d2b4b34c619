"""Opens a study's model again, to apply its vectors or to fit new ones."""
