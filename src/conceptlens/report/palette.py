"""Colours and shapes that tell 80 concepts apart, for colour-blind readers too."""

# Okabe and Ito's set without its yellow, then three of Paul Tol's muted colours.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#222222"),
    *("#999933", "#882255", "#332288"),
)
MARKERS = "osD^vPX*"
GREY = "#c9d0d9"


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def marker(number: int) -> str:
    """Matplotlib's marker. Each of the first 80 numbers has its own pair of colour and marker."""
    return MARKERS[(number % len(COLOURS) + number // len(COLOURS)) % len(MARKERS)]
