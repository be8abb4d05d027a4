"""`save FOLDER` stores functions with loops by value in every way; `load FOLDER` runs what was stored."""

import copyreg
import marshal
import pickle
import sys
import types
from pathlib import Path

import cloudpickle
import dill
from joblib.externals import cloudpickle as vendored


def total(count):
    result = 0
    for number in range(count):
        result += number
    return result


def nested(count):
    def inner():
        parts = [int(number) for number in range(count)]
        return sum(parts)

    return inner()


class Model:
    def __call__(self, count):
        result = 0
        while count:
            count -= 1
            result += count
        return result


def renamed(function):
    return types.FunctionType(function.__code__.replace(co_name="other"), globals())


def through_copyreg(code):
    copyreg.pickle(types.CodeType, lambda code: (bytes, (code.co_code + repr(code.co_names).encode(),)))
    return pickle.dumps(code)


def save(folder):
    folder.mkdir()
    things = [total, nested, Model(), renamed(total)]
    dill.dump_module(str(folder / "session"))
    for name, content in {
        "cloudpickle": cloudpickle.dumps(things),
        "vendored": vendored.dumps(things),
        "dill": dill.dumps(things),
        "recursive": dill.dumps(things, recurse=True),
        "marshal": marshal.dumps({"codes": [total.__code__, nested.__code__]}),
        "names": pickle.dumps(sorted(globals())),
        "wrapped": cloudpickle.dumps([marshal.dumps, copyreg.pickle]),
        "copyreg": through_copyreg(total.__code__),
    }.items():
        (folder / name).write_bytes(content)


def load(folder):
    things = []
    for name in ("cloudpickle", "vendored", "dill", "recursive"):
        things += dill.loads((folder / name).read_bytes())
    things += [
        types.FunctionType(code, globals())
        for code in marshal.loads((folder / "marshal").read_bytes())["codes"]
    ]
    things.append(dill.load_module_asdict(str(folder / "session"))["total"])
    print(len(things), {thing(5) for thing in things})


if __name__ == "__main__":
    for _ in range(100):
        total(2)
    {"save": save, "load": load}[sys.argv[1]](Path(sys.argv[2]))
