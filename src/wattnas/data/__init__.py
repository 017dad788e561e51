"""Images in, splits out. Start at `load.load_images`."""
