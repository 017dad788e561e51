"""The processes that train and measure, on this machine or on a Dask cluster.

`config`, `measuring`, `process`, `scratch`, `slots` and `dask.plugin` must work without torch.
"""
