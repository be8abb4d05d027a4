"""random_changes.py TOP SEED COUNT: changes files below TOP at random, and prints what each change came to.

A trial must print what a bare run does. With SEED `make`, it makes the files to begin with.
"""

import errno
import os
import random
import shutil
import stat
import sys

top, seed, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
FOLDERS = ["a", "b", "a/c", "b/c", "a/c/d", "to_b", "a/up", "new", "new/c"]
FILES = ["x", "y", "to_x"]
choose = random.Random(seed).choice


def make():
    for folder in ["a/c/d", "b/c"]:
        os.makedirs(f"{top}/{folder}")
    for folder in ["a", "b", "a/c", "b/c", "a/c/d"]:
        write(f"{top}/{folder}/x", "w", folder)
        os.symlink("x", f"{top}/{folder}/to_x")
    os.symlink(f"{top}/b", f"{top}/to_b")
    os.symlink("../b/c", f"{top}/a/up")


def write(path, mode, text):
    with open(path, mode) as file:
        file.write(text)


def read(path):
    with open(path) as file:
        return file.read()


def folder():
    return f"{top}/{choose(FOLDERS)}" + choose(["", "", "", "/../a"])


def file():
    return f"{folder()}/{choose(FILES)}"


def either():
    return choose([file, folder])()


def describe(path):
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    return sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else (oct(status.st_mode), read(path))


def from_inside(path, name):
    os.chdir(path)
    try:
        write(name, "a", "+")
        return os.getcwd(), sorted(os.listdir()), sorted(os.listdir(".."))
    finally:
        os.chdir("/")


def through_descriptor(path):
    with open(path) as file:
        os.fchmod(file.fileno(), 0o640)
        os.utime(file.fileno(), (5, 5))
    return os.stat(path).st_mtime


def move_by_link(source, destination):
    os.link(source, destination, follow_symlinks=False)
    os.unlink(source)


CHANGES = [
    lambda: (write, file(), choose("wwaax"), choose(["1", "22"])),
    lambda: (write, file(), "r+", "3"),
    lambda: (os.mkdir, folder()),
    lambda: (os.makedirs, folder(), 0o777, True),
    lambda: (os.rmdir, either()),
    lambda: (os.unlink, either()),
    lambda: (os.rename, file(), file()),
    lambda: (os.rename, either(), either()),
    lambda: (os.symlink, choose(["x", "../b", "../y", f"{top}/a/x"]), file()),
    lambda: (move_by_link, file(), file()),
    lambda: (os.truncate, file(), choose([0, 1])),
    lambda: (os.chmod, file(), choose([0o700, 0o755])),
    lambda: (shutil.rmtree, f"{top}/{choose(FOLDERS[2:])}"),
    lambda: (shutil.copy2, file(), file()),
    lambda: (from_inside, folder(), choose(FILES)),
    lambda: (through_descriptor, f"{top}/{choose(FOLDERS)}/x"),
    lambda: (describe, either()),
    lambda: (os.path.realpath, either()),
    lambda: (os.access, either(), os.W_OK),
]

if seed == "make":
    make()
for _ in range(count):
    function, *arguments = choose(CHANGES)()
    try:
        result = function(*arguments)
    except OSError as error:
        # Where a rename is wrong in two ways, systems differ in which they name.
        result = "fails" if function is os.rename else errno.errorcode.get(error.errno)
    print(f"{function.__name__} {arguments} {result}".replace(top, ""))
for place, folders, files in sorted(os.walk(top)):
    print(
        [f"{place}/{name} {describe(f'{place}/{name}')}".replace(top, "") for name in sorted(folders + files)]
    )
