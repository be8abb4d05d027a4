"""The parts of the measuring code in repro.py, which repro_template.cpp puts together.

Only what follows a file's `--- repro.py ---` line is copied; the lines above it are for the linters. The names
in capitals below, and comments such as `# GAUGE`, are filled in. The layout is dense, to keep repro.py short.
"""

LIMIT_BYTES = FIRST_STEP = LAST_STEP = 0
FIGURE_NAME = ""


def _in_use() -> int:
    """Stands for whichever gauge is chosen."""
    raise NotImplementedError
