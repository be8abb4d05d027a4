"""Loads the agent by path, with only the standard library in sight, and leaves no trace in sys.path.

bridge.cpp runs this with `given` among its globals, and then reads `agent`, `retainer_finder` and `program`.
"""

import _frozen_importlib as machinery
import _frozen_importlib_external as external
import sys

given = globals()["given"]
saved = sys.path[:], sys.dont_write_bytecode
sys.path[:] = [entry for entry in sys.path if entry.startswith((sys.base_prefix, sys.base_exec_prefix))]
sys.dont_write_bytecode = True
try:
    folder = given["folder"].decode(sys.getfilesystemencoding(), "surrogateescape")
    spec = external.spec_from_file_location("_membisect", folder + "/__init__.py")
    assert spec is not None and spec.loader is not None
    agent = sys.modules[spec.name] = machinery.module_from_spec(spec)
    spec.loader.exec_module(agent)
    retainer_finder = agent.make_retainer_finder(given["ledger"])
finally:
    sys.path[:], sys.dont_write_bytecode = saved
program = agent.start(type(sys.implementation)(**given["probe"]), given["event"], given["arguments"])
