"""Replaying a verb over recorded results, to measure what it saves."""
