"""Results → HTML and figures."""
