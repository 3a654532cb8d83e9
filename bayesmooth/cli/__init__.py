"""The command line."""

import io
import os
import sys
import warnings

from bayesmooth.cli.commands import app
from bayesmooth.inputs.errors import InputError


def main() -> None:
    """Run the command line. Bad input gives one message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # what is piped on is UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"Warning: {message}", file=sys.stderr
            )
            app(prog_name="bayesmooth")
    except BrokenPipeError:  # the reader has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        about = (
            isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        )
        message = str(about or error).replace("new_groups=True", "--new-groups")
        print(f"bayesmooth: {message}", file=sys.stderr)
        sys.exit(2)
