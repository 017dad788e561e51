"""Who decides what is evaluated next. Importing a strategy registers it."""

from wattnas.engine.strategies import evolution, guided, pareto, random_search, top_k

__all__ = ["evolution", "guided", "pareto", "random_search", "top_k"]
