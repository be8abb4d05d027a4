"""Runs bisects that are written to mislead: written_bisects.py MEMBISECT bisects/NAME.py...

A case sets TRUTH, JOB, ARGS and RIGHT, an expression over `answer` (the JSON), `culprits(answer)`, `bundle`
(the text of its files) and `repro`. It may set RELEASES (name, version, source, requirements), FILES, SHELL
(variables), COMMAND, RUNS (each must be right) and BETWEEN (a shell command, after which a second bisect
gives the answer).
"""

import runpy
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from asking import ask

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
from make_index import publish


def culprits(answer):
    return [(one["factor"], str(one["good"]), str(one["bad"])) for one in answer.get("culprits") or []]


def bisect(membisect, case):
    """Returns the answer, and the bundle's files by name."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        job, index = root / "job", root / "index"
        job.mkdir()
        index.mkdir()
        for release in case.get("RELEASES", []):
            publish(index, *release)
        for name, text in {"job.py": case["JOB"], **case.get("FILES", {})}.items():
            (job / name).write_text(text)
        variables = {
            "UV_DEFAULT_INDEX": index.as_uri(),
            "UV_CACHE_DIR": str(root / "uv"),
            "MEMBISECT_CACHE": str(root / "cache"),
            **case.get("SHELL", {}),
        }
        question = (
            membisect,
            shlex.split(case["ARGS"]),
            case.get("COMMAND", "python job.py"),
            job,
            variables,
        )
        answer = ask(*question)
        if "BETWEEN" in case:
            subprocess.run(case["BETWEEN"], shell=True, cwd=job, check=True)
            answer = ask(*question)
        return answer, {
            path.name: path.read_text(errors="replace") for path in job.glob("bundle/*") if path.is_file()
        }


def is_right(membisect, path):
    case = runpy.run_path(path)
    for _ in range(case.get("RUNS", 1)):
        answer, files = bisect(membisect, case)
        names = {"bundle": "".join(files.values()), "repro": files.get("repro.py", "")}
        if "outcome" not in answer or not eval(
            case["RIGHT"], {"answer": answer, "culprits": culprits, **names}
        ):
            print(f"{path}: {answer.get('outcome')} {culprits(answer)}, {answer['reason']}")
            print("  truth:", case["TRUTH"])
            return False
    return True


if __name__ == "__main__":
    results = [is_right(sys.argv[1], path) for path in sys.argv[2:]]
    sys.exit(not (results and all(results)))
