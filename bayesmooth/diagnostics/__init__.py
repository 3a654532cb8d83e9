"""Checks of a fit's assumptions, and questions about its curves."""
