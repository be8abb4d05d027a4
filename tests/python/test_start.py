"""The whole agent, from its bootstrap on. It changes the interpreter for good, so each test has its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from textwrap import dedent

import fakes
from agent import imports

LOOP = "def run():\n  for i in range(3): pass\n  return i\n"


class UserFileTest(unittest.TestCase):
    def test_python_packages_and_the_agent_are_libraries(self) -> None:
        installed = "/env/lib/site-packages/a.py", "/usr/lib/python3/dist-packages/a.py"
        for path in (*installed, json.__file__, imports.__file__, "frozen"):
            self.assertTrue(imports.is_library(path), path)

    def test_a_similar_name_makes_no_library(self) -> None:
        for path in (
            "/job/train.py",
            "/job/my-site-packages/a.py",
            os.path.dirname(os.__file__) + "-job/a.py",
        ):
            self.assertFalse(imports.is_library(path), path)


class StartTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(dedent(text))

    def python(self, *arguments: str) -> str:
        return subprocess.check_output(
            [sys.executable, "-B", "-s", *arguments],
            cwd=self.folder,
            env={"PYTHONPATH": str(self.folder / "site-packages")},
            text=True,
        )

    def run_job(self, source: str) -> fakes.FakeProbe:
        self.write("job.py", source)
        self.output = self.python(fakes.__file__, str(self.folder / "job.py"), "report.json")
        probe = fakes.FakeProbe()
        vars(probe).update(json.loads((self.folder / "report.json").read_text()))
        return probe

    def test_this_python_has_every_target(self) -> None:
        probe = self.run_job("import concurrent.futures.process, multiprocessing.pool, pickle, runpy")
        self.assertEqual((probe.noted("unpatched"), probe.blind_spots), ([], []))
        self.assertEqual({loop["function"] for loop in probe.loops}, {"worker", "_process_worker"})

    def test_the_users_modules_are_marked_and_a_librarys_import_is_set_apart(self) -> None:
        self.write("own.py", LOOP)
        self.write("site-packages/outer.py", "import inner\n" + LOOP)
        self.write("site-packages/inner.py", "")
        probe = self.run_job("import own, outer; print(own.run(), outer.run())")
        self.assertEqual(self.output, "2 2\n")
        self.assertEqual([(loop["file"], loop["steps"]) for loop in probe.loops], [("own.py", 3)])
        self.assertEqual(probe.imports, "()")
        self.assertEqual(probe.noted("import"), ["own", "outer"])
        self.assertIn("inner", probe.noted("module"))

    def test_a_file_run_by_path_is_marked(self) -> None:
        self.write("other.py", LOOP + "run()")
        probe = self.run_job("import runpy; runpy.run_path('other.py')")
        self.assertEqual([(loop["file"], loop["steps"]) for loop in probe.loops], [("other.py", 3)])

    def test_saved_code_runs_without_the_agent(self) -> None:
        self.run_job(LOOP + "import marshal\nwith open('saved', 'wb') as f: marshal.dump(run.__code__, f)")
        load = "import marshal, pathlib; print(eval(marshal.loads(pathlib.Path('saved').read_bytes())))"
        self.assertEqual(self.python("-c", load), "2\n")

    def test_a_rank_is_learnt_from_its_process_group(self) -> None:
        self.write("site-packages/torch/distributed/distributed_c10d.py", "def _update_default_pg(pg): pass")
        probe = self.run_job("""
            import torch.distributed.distributed_c10d as c10d
            c10d._update_default_pg(type("Group", (), {"rank": lambda _: 5})())
        """)
        self.assertEqual(probe.ranks, [5])

    def test_a_release_without_a_target_still_runs(self) -> None:
        self.write("site-packages/torch/distributed/distributed_c10d.py", "")
        probe = self.run_job("import torch.distributed.distributed_c10d; print('ran')")
        self.assertEqual(self.output, "ran\n")
        self.assertEqual(probe.noted("unpatched"), ["torch.distributed.distributed_c10d._update_default_pg"])
        self.assertEqual(probe.blind_spots, [])

    def test_an_exception_is_placed_at_the_users_innermost_line(self) -> None:
        self.write("site-packages/library.py", "def fail(): raise ValueError('no')")
        probe = self.run_job("import library\nlibrary.fail()")
        self.assertIn(["raised", "ValueError: no", f"{self.folder}/job.py:2"], probe.notes)
