"""The search: settings, the loop, strategies, evaluators and workers."""
