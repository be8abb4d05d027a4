"""Runs one part of ci/gpu-check: gpu_check PART FOLDER MEMBISECT..."""

import sys
from pathlib import Path

import calibration
import check
import driver
from session import Session

PARTS = {"driver": driver.run, "calibration": calibration.run, "check": check.run}

part, folder, *membisect = sys.argv[1:]
if part not in PARTS or not folder:
    print(f"usage: ci/gpu-check {'|'.join(PARTS)} FOLDER", file=sys.stderr)
    sys.exit(2)
session = Session(part, Path(folder).absolute(), membisect)
PARTS[part](session)
session.finish()
