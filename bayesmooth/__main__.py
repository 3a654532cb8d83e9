"""``python -m bayesmooth``."""

from bayesmooth.cli import main

main()
