"""Statistics of snapshots: running summaries, return periods, and comparisons of climates."""
