"""Smooth many series, each on its own."""

from bayesmooth.many.long import smooth_by
from bayesmooth.many.wide import smooth_many

__all__ = ["smooth_by", "smooth_many"]
