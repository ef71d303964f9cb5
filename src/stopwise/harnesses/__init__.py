"""Tasks of other harnesses, run under our stopping rules."""
