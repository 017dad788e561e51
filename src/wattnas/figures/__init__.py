"""Charts of runs and predictors, as plain data that Plotly draws."""
