"""Turn records, arrays and pandas columns into JSON and numbered arrays, and back.

Lists, text, whole numbers, finite floats, booleans, null and objects with named members stand for
themselves. Anything else is an object with one member, ``{"$tag": content}``.
"""

import datetime as dt
import math
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from bayesmooth.bases import BASES, SURFACES
from bayesmooth.bases.basis import BasisOptions
from bayesmooth.inputs.errors import InputError, show
from bayesmooth.inputs.options import read_options
from bayesmooth.model.frame import Factor, Grouping
from bayesmooth.storage.records import RECORDS

OPTIONS = ChainMap(BASES, SURFACES)
KINDS = {built: kind for kind, (built, _) in RECORDS.items()}


@dataclass
class Encoder:
    """Gathers the arrays, of which each is stored once, however often it is used."""

    arrays: list[Any] = field(default_factory=list)
    _places: dict[int, int] = field(default_factory=dict)

    def encode(self, value: Any) -> Any:
        """Give the JSON for a value."""
        match value:
            case np.ndarray() if value.dtype != object:
                if self._places.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                    self.arrays.append(value)
                return {"$array": self._places[id(value)]}
            case np.datetime64() | np.timedelta64():
                return {"$scalar": self.encode(np.array(value))}
            case np.generic():
                return self.encode(value.item())
            case None | bool() | int() | str():
                return value
            case float() if math.isfinite(value):
                return value
            case dict():
                return {name: self.encode(item) for name, item in value.items()}
        if (tagged := _tagged(value)) is not None:
            return {f"${tagged[0]}": self.encode(tagged[1])}
        if hasattr(value, "__len__") and not isinstance(value, bytes):
            return [self.encode(item) for item in value]
        raise InputError(f"{show(value)} cannot be saved: use text or numbers for labels.")


def _tagged(value: Any) -> tuple[str, Any] | None:
    """Give the tag of a value that JSON has no form for, and its content."""
    if kind := KINDS.get(type(value)):
        return kind, {name: getattr(value, own) for name, own in RECORDS[kind][1].items()}
    match value:
        case Factor() | Grouping():  # they are learnt again from the data, and found by name
            return "factor" if isinstance(value, Factor) else "grouping", value.name
        case BasisOptions():
            method = next(name for name in OPTIONS if OPTIONS[name] is type(value))
            return "options", [method, {o.name: getattr(value, o.name) for o in fields(value)}]
        case float() | Decimal():
            return "float" if isinstance(value, float) else "decimal", str(value)
        case tuple():
            return "tuple", list(value)
        case dt.date():
            return "timestamp", pd.DatetimeIndex([value])
        case dt.timedelta():
            return "timedelta", pd.Timedelta(value).to_timedelta64()
        case dt.tzinfo():
            return "zone", _zone_name(value)
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.Categorical():
            return "categorical", [value.codes, value.categories, value.ordered]
        case pd.CategoricalIndex():
            return "index", value.array
        case pd.DatetimeIndex() if value.tz is not None:
            return "zoned", [value.tz_convert(None).to_numpy(), value.tz]
        case pd.Index() if value.dtype.kind in "iufb" and not isinstance(value.dtype, np.dtype):
            return "nullable", [value.to_numpy(value.dtype.numpy_dtype, na_value=0), value.isna()]
        case pd.Index():
            return "index", value.to_numpy()
    return None


def _zone_name(zone: dt.tzinfo) -> str | float:
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    name = name or str(getattr(zone, "_filename", "")).partition("zoneinfo/")[2]
    if name:
        return str(name)
    if (offset := zone.utcoffset(None)) is None:
        raise InputError(f"The time zone {zone} has no name to save it by: use tz_convert first.")
    return offset.total_seconds()


def _zone(name: str | float) -> Any:
    """Let pandas choose the class of a named zone, as it did when the user named it."""
    if isinstance(name, str):
        return pd.DatetimeTZDtype(tz=ZoneInfo(name).key).tz
    return dt.timezone(dt.timedelta(seconds=name))


TAGS: dict[str, Callable[[Any], Any]] = {
    "scalar": lambda array: array[()],
    "float": float,
    "decimal": Decimal,
    "tuple": tuple,
    "options": lambda parts: read_options(OPTIONS, *parts),
    "timestamp": lambda column: column[0],
    "timedelta": pd.Timedelta,
    "zone": _zone,
    "interval": lambda parts: pd.Interval(*parts),
    "categorical": lambda parts: pd.Categorical.from_codes(*parts),
    "index": lambda values: pd.Index(values, tupleize_cols=False),
    "zoned": lambda parts: pd.DatetimeIndex(parts[0], tz="UTC").tz_convert(parts[1]),
    "nullable": lambda parts: pd.Index(pd.Series(pd.array(parts[0])).mask(parts[1])),
}


def decode(node: Any, tags: Mapping[str, Callable[[Any], Any]]) -> Any:
    """Give the value for some JSON. ``tags`` reads those that refer to something outside it."""
    if isinstance(node, list):
        return [decode(item, tags) for item in node]
    if not isinstance(node, dict):
        return node
    content = {name: decode(item, tags) for name, item in node.items()}
    if not (tag := next(iter(node), "")).startswith("$"):
        return content
    if tag[1:] not in RECORDS:
        return (tags.get(tag[1:]) or TAGS[tag[1:]])(content[tag])
    built, attributes = RECORDS[tag[1:]]
    return built(**{attributes[name]: value for name, value in content[tag].items()})
