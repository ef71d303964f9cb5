"""The demo: simulated models, their files, and a tour of every verb."""
