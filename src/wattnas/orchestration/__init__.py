"""Running a command from start to finish: open the data and the run, and do its rounds."""
