"""Noise that is not plain: each kind reweights or whitens the rows for the Gaussian solvers."""
