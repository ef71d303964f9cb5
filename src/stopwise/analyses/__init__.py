"""Verbs that work on recorded results alone. No I/O."""
