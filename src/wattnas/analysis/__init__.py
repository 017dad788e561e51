"""The statistics of runs, which the figures, the dashboard and the report share."""
