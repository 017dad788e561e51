"""Dividing images into training, validation and test splits that share no copy."""
