"""Readers for each form of labelled images. `sources.read_source` chooses one."""
