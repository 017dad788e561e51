"""The deploy target: the files that its runtime loads, their scores, and their cost."""
