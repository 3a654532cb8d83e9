"""Choose the amount of smoothing, and say how uncertain the result is."""
