"""Spaces of question templates, for `hunt`."""
