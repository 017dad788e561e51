"""Every setting of a run, and the presets and config files that give them."""
