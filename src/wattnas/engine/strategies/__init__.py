"""Who decides what is evaluated next. Importing a strategy registers it."""

from wattnas.engine.strategies import denser, evolution, guided, pareto, random_search, top_k

__all__ = ["denser", "evolution", "guided", "pareto", "random_search", "top_k"]
