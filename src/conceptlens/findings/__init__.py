"""Plain statements about a study, with their evidence."""
