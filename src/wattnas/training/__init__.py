"""The code that builds an architecture in PyTorch, trains it and scores it."""
