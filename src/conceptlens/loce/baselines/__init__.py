"""Global concept vectors that LoCEs are compared with."""
