"""Linear algebra for each matrix structure. Nothing here knows what a basis is."""
