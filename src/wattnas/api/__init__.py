"""The Python interface. `import wattnas` offers all of it."""
