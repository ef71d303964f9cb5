"""Spaces of question templates, for `hunt`."""

from stopwise.spaces.config import Config
from stopwise.spaces.parameters import Choice, Float, Integer, Levels
from stopwise.spaces.space import Space

__all__ = ["Choice", "Config", "Float", "Integer", "Levels", "Space"]
