"""Who decides what is evaluated next. Importing a strategy registers it."""

from wattnas.engine.strategies import pareto, random_search

__all__ = ["pareto", "random_search"]
