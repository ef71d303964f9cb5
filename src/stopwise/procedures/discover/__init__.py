"""Spending a budget on the items that a model is most likely to fail."""

from stopwise.procedures.discover.procedure import Discover
from stopwise.procedures.discover.result import DiscoverResult, Failure, Topic

__all__ = ["Discover", "DiscoverResult", "Failure", "Topic"]
