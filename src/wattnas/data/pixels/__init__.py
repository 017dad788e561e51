"""From an image to a model's input. This folder needs only the small install."""
