"""A rough score from a small, fixed budget."""

from stopwise.procedures.estimate.procedure import Estimate
from stopwise.procedures.estimate.result import EstimateResult, TaskEstimate

__all__ = ["Estimate", "EstimateResult", "TaskEstimate"]
