"""Array types and the sparse row format that every other layer shares."""
