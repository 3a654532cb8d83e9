"""Save a fit, and open it again."""
