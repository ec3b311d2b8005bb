"""Parameters, FLOPs and time of any module, against a budget."""

from profiling.budget import Budget, Verdict
from profiling.counts import Counts, count

__all__ = ["Budget", "Counts", "Verdict", "count"]
