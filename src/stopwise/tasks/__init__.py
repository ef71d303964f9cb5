"""Built-in benchmarks whose questions are generated, and solved exactly."""

from stopwise.tasks.benchmark import Benchmark
from stopwise.tasks.catalogue import NAMES, get, grade, is_generated

__all__ = ["NAMES", "Benchmark", "get", "grade", "is_generated"]
