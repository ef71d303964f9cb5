"""Writing new questions like those that a model fails."""

from stopwise.procedures.generate.procedure import Generate
from stopwise.procedures.generate.result import GenerateResult, Written

__all__ = ["Generate", "GenerateResult", "Written"]
