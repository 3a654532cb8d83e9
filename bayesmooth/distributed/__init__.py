"""Fit a formula to a Dask frame, from sums over its partitions."""
