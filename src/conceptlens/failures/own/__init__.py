"""The predictions of a study's own model: whether it has any, how it is fed, and their collection."""
