"""A zip archive of JSON and arrays, which holds plain data and never code."""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesmooth.inputs.errors import InputError
from bayesmooth.storage.codec import Decoder, Encoder
from bayesmooth.storage.files import replacing

FORMAT, VERSION = "bayesmooth", 1
MANIFEST = "manifest.json"
MAX_BYTES = 16 * 2**30
# Each takes a manifest of that version to the next. Any change to a stored class needs one.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError)
NONSENSE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError)


def write(path: str | os.PathLike[str], root: Any, classes: Mapping[str, type], about: Any) -> None:
    """Store an object made of these dataclasses. ``about`` is for people who open the archive."""
    encoder = Encoder({kind: name for name, kind in classes.items()})
    manifest = {"format": FORMAT, "version": VERSION, "about": about, "root": encoder.encode(root)}
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(
            MANIFEST, json.dumps(manifest | {"objects": encoder.objects}, allow_nan=False)
        )
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(
    path: str | os.PathLike[str], classes: Mapping[str, type], verify: Callable[[Any], Any]
) -> Any:
    """Rebuild the object. ``verify`` uses it once, so that a fault shows now and not later."""
    with open(os.path.expanduser(path), "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read(MANIFEST))
                if (
                    manifest["format"] != FORMAT
                    or sum(m.file_size for m in archive.filelist) > MAX_BYTES
                ):
                    raise ValueError("it is another kind of archive")
                if (version := manifest["version"]) <= VERSION:
                    for older in range(version, VERSION):
                        manifest = MIGRATIONS[older](manifest)

                    def array(number: int) -> Any:
                        content = io.BytesIO(archive.read(f"arrays/{number}.npy"))
                        return np.lib.format.read_array(content, allow_pickle=False)

                    root = Decoder(classes, manifest["objects"], array).decode(manifest["root"])
                    verify(root)
                    return root
        except (*DAMAGE, *NONSENSE, OSError) as error:
            raise InputError(f"{path} is damaged, or is not a saved fit: {error}") from None
    raise InputError(
        f"{path} is in format version {version}, and this bayesmooth reads up to {VERSION}: "
        "upgrade it."
    )
