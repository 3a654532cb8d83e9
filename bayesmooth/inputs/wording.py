"""Write numbers and dates briefly, for messages and summaries."""

from typing import Any

import pandas as pd


def number(value: Any) -> str:
    """Write a value to four significant figures."""
    if isinstance(value, tuple):
        return "(" + ", ".join(map(number, value)) + ")"
    if isinstance(value, list):
        return "[" + ", ".join(map(number, value[:8])) + (", ...]" if len(value) > 8 else "]")
    if isinstance(value, float):
        return (
            "" if value != value else f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"
        )
    return "-" if value is None else str(value)


def p_value(value: float) -> str:
    """Write a p-value for a sentence."""
    return "p < 0.001" if value < 0.001 else "p > 0.9" if value > 0.9 else f"p = {value:.2g}"


def brief(value: Any) -> str:
    """Write a place on an axis briefly."""
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}" if value == value.normalize() else f"{value:%Y-%m-%d %H:%M}"
    return number(value)
