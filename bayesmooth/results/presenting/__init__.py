"""Gather what plots, summaries and reports show of a fit. ``display`` draws it."""
