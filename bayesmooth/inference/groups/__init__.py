"""Models with groups: their levels, their covariances, and the search for them."""
