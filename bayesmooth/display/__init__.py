"""Plots and summaries, made from plain tables and arrays."""
