"""From a study's LoCEs to tables, findings, comparisons and exports."""
