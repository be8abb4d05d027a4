"""habits.py FOLDER: does with files in FOLDER what real programs do, and fails unless each works as usual."""

import ctypes
import errno
import importlib
import mmap
import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from multiprocessing import shared_memory
from pathlib import Path

out = Path(sys.argv[1])
libc = ctypes.CDLL(None)
for name in ("fopen", "freopen", "mkdtemp", "realpath", "tmpfile"):
    getattr(libc, name).restype = ctypes.c_void_p


def shell(script, **options):
    return subprocess.check_output(["sh", "-ec", script], cwd=out, text=True, **options)


def starts_from_the_real_files():
    assert (out / "best.pt").read_text() == "mine" and not (out / "new").exists()
    assert not (Path.home() / "made").exists() and not os.path.exists(
        f"/dev/shm/left-{os.getuid()}{out.parent.name}"
    )
    (Path.home() / "made").mkdir()
    Path(f"/dev/shm/left-{os.getuid()}{out.parent.name}").write_text("x")


def saves_atomically():
    with tempfile.NamedTemporaryFile("w", delete=False) as file:
        file.write("better")
    os.replace(file.name, out / "best.pt")
    assert (out / "best.pt").read_text() == "better" and not os.path.exists(file.name)


def rotates_checkpoints():
    (out / "checkpoint-1").rename(out / "checkpoint-old")
    assert (out / "checkpoint-old/weights").read_text() == "mine"
    (out / "new/tmp").mkdir(parents=True)
    (out / "new/tmp/weights").write_text("new")
    (out / "new/tmp").rename(out / "checkpoint-1")
    shutil.rmtree(out / "checkpoint-old")
    assert sorted(str(path.relative_to(out)) for path in out.glob("check*/*")) == ["checkpoint-1/weights"]
    assert shutil.disk_usage(out / "new").free > 0


def maps_a_sparse_file():
    with open(out / "sparse", "r+b") as file, mmap.mmap(file.fileno(), 4096) as memory:
        memory[:1] = b"x"
    with open(out / "sparse", "rb") as file:
        assert file.read(2) == b"x\0" and os.fstat(file.fileno()).st_size == 1 << 30


def keeps_a_database():
    for expected in (1, 2):
        with sqlite3.connect(out / "runs.db") as database:
            database.execute("pragma journal_mode=wal")
            database.execute("create table if not exists runs (x)")
            database.execute("insert into runs values (1)")
            assert database.execute("select count(*) from runs").fetchone() == (expected,)


def imports_what_it_wrote():
    sys.path.append(str(out))
    for module in ("generated", "generated_later"):
        (out / f"{module}.py").write_text("answer = 42")
        importlib.invalidate_caches()
        assert importlib.import_module(module).answer == 42


def loads_what_it_compiled():
    with open("/proc/self/maps") as maps:
        library = next(line.split(maxsplit=5)[5].strip() for line in maps if "/libffi" in line)
    assert ctypes.CDLL(shutil.copy(library, out / "new/kernel.so")).ffi_call
    (out / "new/tool").write_text('#!/bin/sh\ncat "$(dirname "$0")/../best.pt"')
    (out / "new/tool").chmod(0o755)
    assert subprocess.check_output([out / "new/tool"]) == b"better"
    assert shell("PATH=$PWD/new:$PATH; env tool") == "better"


def uses_the_shell():
    script = (
        "cp -a checkpoint-1 new/c; sed -i s/new/old/ new/c/*; tar cf new/t new/c; mv new/c d; tar xf new/t"
    )
    assert shell(script + "; cat d/weights new/c/weights; rm -r d; cd new/c; /bin/pwd; find .") == (
        f"oldold{out.resolve()}/new/c\n.\n./weights\n"
    )
    assert shell("echo child >>best.pt; cat best.pt", env={}) == "betterchild\n"
    assert os.system(f"echo again >'{out}/best.pt'") == 0 and (out / "best.pt").read_text() == "again\n"


def uses_c():
    stream = ctypes.c_void_p(libc.fopen(bytes(out / "log.txt"), b"a"))
    libc.fputs(b" and C", stream)
    stream = ctypes.c_void_p(libc.freopen(bytes(out / "new/other.txt"), b"w", stream))
    libc.fputs(b"other", stream)
    libc.fclose(stream)
    assert (out / "log.txt").read_text() == "mine and C" and (out / "new/other.txt").read_text() == "other"
    name = ctypes.create_string_buffer(bytes(out / "C-XXXXXX"))
    assert libc.mkstemp(name) >= 0 and os.path.isfile(name.value) and libc.remove(name) == 0
    name = ctypes.create_string_buffer(bytes(out / "C-XXXXXX"))
    assert libc.mkdtemp(name) and os.path.isdir(name.value) and libc.tmpfile()
    assert ctypes.string_at(libc.realpath(name, None)) == os.path.realpath(name.value)
    found = (ctypes.c_size_t * 16)()
    assert libc.glob(bytes(out / "C-*"), 0, None, found) == 0 and found[0] == 1
    assert libc.scandir(bytes(out), found, None, None) == len(os.listdir(out)) + 2


def append(path):
    with open(path, "a") as file:
        file.write("x")


def shares_with_workers():
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(append, [out / "shared.txt"] * 4)
    assert (out / "shared.txt").read_text() == "mine" + "x" * 8
    with multiprocessing.Manager() as manager:
        assert manager.list([1])[0] == 1
    block = shared_memory.SharedMemory(create=True, size=10)
    block.buf[0] = 7
    assert Path("/dev/shm", block.name).read_bytes()[0] == 7
    block.close()
    block.unlink()


def is_refused_what_it_would_be_refused():
    try:
        (out / "locked").write_text("x")
    except OSError as error:
        assert error.errno == errno.EACCES and os.getuid() != 0
    else:
        assert os.getuid() == 0


def prints():
    with open("/dev/null", "w"), open("/dev/stdout", "a") as output:
        output.write("all habits work\n")


if __name__ == "__main__":
    starts_from_the_real_files()
    saves_atomically()
    rotates_checkpoints()
    maps_a_sparse_file()
    keeps_a_database()
    imports_what_it_wrote()
    loads_what_it_compiled()
    uses_the_shell()
    uses_c()
    shares_with_workers()
    is_refused_what_it_would_be_refused()
    prints()
