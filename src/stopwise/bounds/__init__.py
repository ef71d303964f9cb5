"""Betting tests and intervals. Arrays only."""
