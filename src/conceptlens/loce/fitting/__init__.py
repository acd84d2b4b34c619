"""The run that fits a study: planning, batches, resuming and Ray."""
