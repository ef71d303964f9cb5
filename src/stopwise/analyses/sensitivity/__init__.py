"""How much recorded scores depend on the wording of the questions."""

from stopwise.analyses.sensitivity.analysis import analyse_sensitivity
from stopwise.analyses.sensitivity.result import SensitivityResult

__all__ = ["SensitivityResult", "analyse_sensitivity"]
