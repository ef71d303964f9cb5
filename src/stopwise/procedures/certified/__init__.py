"""The engine behind every anytime-valid interval over a list of items."""
