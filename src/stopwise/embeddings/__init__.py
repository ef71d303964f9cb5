"""Vectors for text, behind one interface."""
