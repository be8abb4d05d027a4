"""Prints the folder that holds torch, or where it would be installed, without the seconds of importing it."""

import sys

sys.path[:] = filter(None, sys.path)  # before the imports, which the working folder must not hide

import importlib.util  # noqa: E402
import os  # noqa: E402
import sysconfig  # noqa: E402

origin = getattr(importlib.util.find_spec("torch"), "origin", None)
print(os.path.dirname(os.path.dirname(origin)) if origin else sysconfig.get_path("platlib"))
