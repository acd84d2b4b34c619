"""The position tracer: finds where in the image each value of each layer sits. See docs/tracing.md."""
