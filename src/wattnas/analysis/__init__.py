"""Statistics and figures, written once for the dashboard, the report and `run.plot()`."""
