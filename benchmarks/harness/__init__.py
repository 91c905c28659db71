"""What the runners have in common: worker processes, ratios, thresholds and the JSON file."""
