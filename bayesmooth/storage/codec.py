"""Turn dataclasses, arrays and pandas columns into JSON and numbered arrays, and back.

A JSON object is always ``{tag: content}``. Lists, text, whole numbers, finite floats, booleans and
null stand for themselves.
"""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from bayesmooth.inputs.errors import InputError, show


@dataclass
class Encoder:
    """Objects and arrays that are used twice are stored once."""

    names: Mapping[type, str]
    objects: list[Any] = field(default_factory=list)
    arrays: list[Any] = field(default_factory=list)
    _seen: dict[int, tuple[Any, Any]] = field(default_factory=dict)

    def encode(self, value: Any) -> Any:
        """Give the JSON for a value."""
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if type(value) in self.names:
            content = {part.name: self.encode(getattr(value, part.name)) for part in fields(value)}
            self.objects.append({"class": self.names[type(value)], "fields": content})
            self._seen[id(value)] = value, {"object": len(self.objects) - 1}
        elif isinstance(value, np.ndarray) and value.dtype != object:
            self.arrays.append(value)
            self._seen[id(value)] = value, {"array": len(self.arrays) - 1}
        else:
            return self._plain(value)
        return self._seen[id(value)][1]

    def _plain(self, value: Any) -> Any:
        match value:
            case np.datetime64() | np.timedelta64():
                return {"scalar": self.encode(np.array(value))}
            case np.generic():
                return self._plain(value.item())
            case None | bool() | int() | str():
                return value
            case float():
                return value if math.isfinite(value) else {"float": str(value)}
            case Decimal():
                return {"decimal": str(value)}
            case tuple():
                return {"tuple": self._plain(list(value))}
            case slice():
                return {"slice": self._plain([value.start, value.stop])}
            case dict():
                return {"dict": self._plain([list(pair) for pair in value.items()])}
            case dt.date():
                return {"timestamp": self.encode(pd.DatetimeIndex([value]))}
            case dt.timedelta():
                return {"timedelta": self.encode(pd.Timedelta(value).to_timedelta64())}
            case dt.tzinfo():
                return {"zone": _zone_name(value)}
            case pd.Interval():
                return {"interval": self._plain([value.left, value.right, value.closed])}
            case pd.Categorical():
                return {"categorical": self._plain([value.codes, value.categories, value.ordered])}
            case pd.Index():
                return self._column(value)
            case _ if hasattr(value, "__len__") and not isinstance(value, bytes):
                return [self.encode(item) for item in value]
        raise InputError(f"{show(value)} cannot be saved: use text or numbers for labels.")

    def _column(self, column: Any) -> Any:
        if isinstance(column, pd.CategoricalIndex):
            return {"index": self.encode(column.array)}
        if isinstance(column, pd.DatetimeIndex) and column.tz is not None:
            return {"zoned": self._plain([column.tz_convert(None).to_numpy(), column.tz])}
        if column.dtype.kind in "iufb" and not isinstance(column.dtype, np.dtype):
            filled = column.to_numpy(column.dtype.numpy_dtype, na_value=0)
            return {"nullable": self._plain([filled, column.isna()])}
        return {"index": self.encode(column.to_numpy())}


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
    "slice": lambda ends: slice(*ends),
    "dict": dict,
    "timestamp": lambda column: column[0],
    "timedelta": pd.Timedelta,
    "zone": _zone,
    "interval": lambda parts: pd.Interval(*parts),
    "categorical": lambda parts: pd.Categorical.from_codes(*parts),
    "index": lambda values: pd.Index(values, tupleize_cols=False),
    "zoned": lambda parts: pd.DatetimeIndex(parts[0], tz="UTC").tz_convert(parts[1]),
    "nullable": lambda parts: pd.Index(pd.Series(pd.array(parts[0])).mask(parts[1])),
}


@dataclass
class Decoder:
    """Builds only the classes that it is given, from only their own fields."""

    classes: Mapping[str, type]
    objects: list[Any]
    array: Callable[[int], Any]
    _built: dict[tuple[str, int], Any] = field(default_factory=dict)

    def decode(self, node: Any) -> Any:
        """Give the value for some JSON."""
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag not in ("object", "array"):
            return TAGS[tag](self.decode(content))
        key = (tag, int(content))
        if key not in self._built:
            self._built[key] = self.array(key[1]) if tag == "array" else self._object(key[1])
        return self._built[key]

    def _object(self, number: int) -> Any:
        stored = self.objects[number]
        values = {name: self.decode(value) for name, value in stored["fields"].items()}
        return self.classes[stored["class"]](**values)
