"""Searching a space of question templates for configurations that a model reliably fails."""

from stopwise.procedures.hunt.procedure import Hunt, HuntOptions
from stopwise.procedures.hunt.result import HuntResult

__all__ = ["Hunt", "HuntOptions", "HuntResult"]
