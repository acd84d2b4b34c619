"""CAVs without masks: trained, discovered and described."""
