"""Run the manual's Python while the site is built, and show what each block prints and draws.

The blocks of a page run in order and share their names, as the cells of a notebook do. A comment
``# figure: text`` gives a figure its text alternative. An error or a warning stops the build.
"""

import contextlib
import io
import re
import tempfile
import warnings
from pathlib import PurePosixPath

import matplotlib.pyplot as plt
import pandas as pd
from mkdocs.structure.files import File

BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
ALTERNATIVE = re.compile(r" *# figure: (.*)")
TABLES = {"display.width": 100, "display.max_columns": 12, "display.precision": 3}


def on_page_markdown(markdown, page, config, files):
    """Return the page with each block's output after it."""
    source = PurePosixPath(page.file.src_uri)
    names, count = {}, 0

    def expanded(block):
        nonlocal count
        printed, pictures = run(block[1], source, names)
        parts = [ALTERNATIVE.sub("", block[0])]
        if printed:
            parts.append(f"```text\n{printed.rstrip()}\n```\n")
        for picture, text in zip(pictures, ALTERNATIVE.findall(block[1]), strict=True):
            count += 1
            name = f"{source.stem}-{count}.png"
            files.append(File.generated(config, str(source.with_name(name)), content=picture))
            parts.append(f"![{text}]({name})\n")
        return "\n".join(parts)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return BLOCK.sub(expanded, markdown)


def run(code, source, names):
    """Return what the code prints, and its figures as PNG."""
    plt.switch_backend("agg")
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        pd.option_context(TABLES),
        warnings.catch_warnings(action="error", category=UserWarning),
    ):
        exec(compile(code, source, "exec"), names)
    pictures = []
    for number in plt.get_fignums():
        plt.figure(number).savefig(picture := io.BytesIO(), dpi=110)
        pictures.append(picture.getvalue())
    plt.close("all")
    return printed.getvalue(), pictures
