"""A model's mean score over items and their phrasings."""

from stopwise.procedures.ability.procedure import Ability, AbilityMethod, AbilityOver
from stopwise.procedures.ability.result import AbilityResult

__all__ = ["Ability", "AbilityMethod", "AbilityOver", "AbilityResult"]
