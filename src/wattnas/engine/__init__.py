"""The search: its state, its objective, and the strategies that propose candidates."""
