"""Workers on other machines, behind a Dask cluster. Only this folder imports Dask."""
