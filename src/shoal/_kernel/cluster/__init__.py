"""Calls that run in parts: on an executor's workers, or as the chunks of Dask arrays."""
