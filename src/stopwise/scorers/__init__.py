"""Ways to get a score for an item."""
