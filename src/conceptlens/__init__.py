"""Shows what a vision network has learned."""
