"""The processes that train and measure, on this machine or on a Dask cluster.

`agent`, `gauge`, `process`, `scratch` and `sites` also run on workers that have no torch.
"""
