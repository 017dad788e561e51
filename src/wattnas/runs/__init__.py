"""The run folder: what a search records, and how it is read back."""
