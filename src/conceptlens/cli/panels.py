"""The groups of commands in `--help`, in their order."""

MAIN = "Start here"
LABELS = "Errors and labels"
PREPARE = "Prepare and maintain a study"
INSPECT = "Look into the layers"
DISCOVER = "Concepts without masks"
PAPER = "The LoCE paper's experiments"
PANELS = (MAIN, LABELS, PREPARE, INSPECT, DISCOVER, PAPER)
