"""Judges programs that are written to mislead: written_programs.py MEMBISECT verdicts/NAME.py...

Each leak_* must be `grows` and each ok_* `flat`.
"""

import sys
from pathlib import Path

from asking import ask

# Their curves alone may not settle it.
AMBIGUOUS = {"leak_then_longer_loop", "leak_middle_stage", "ok_slow_load", "ok_rare_keys"}


def is_right(membisect, path):
    answer = ask(membisect, ["run", "current"], f"python {path.name}", path.parent)
    verdict = answer.get("verdict")
    print(f"{path.stem}: {verdict}, {answer['reason']}", flush=True)
    truth = "grows" if path.stem.startswith("leak_") else "flat"
    return verdict == truth or (verdict == "inconclusive" and path.stem in AMBIGUOUS)


if __name__ == "__main__":
    results = [is_right(sys.argv[1], Path(name)) for name in sys.argv[2:]]
    sys.exit(not (results and all(results)))
