"""Runs the built program as a user does."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path


def ask(membisect, arguments, command, folder, variables=None):
    """Returns its JSON. `python` is the interpreter that runs this."""
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [os.path.abspath(membisect), *arguments, "--json", "--", *shlex.split(command)],
            cwd=folder,
            env={
                **os.environ,
                "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
                "DOCKER_HOST": f"unix://{cache}/none.sock",
                "MEMBISECT_CACHE": cache,
                **(variables or {}),
            },
            capture_output=True,
            text=True,
        )
    return json.loads(done.stdout) if done.stdout else {"reason": done.stderr}
