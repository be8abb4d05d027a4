"""Writes a package index of small wheels whose memory behaviour is known, for uv to install from."""

import shutil
import sys
import zipfile
from pathlib import Path

CALM = "def step():\n    return bytearray(50_000)\n"
LEAK = "kept = []\ndef step():\n    kept.append(bytearray(50_000))\n"
HALF_A_LEAK = LEAK.replace("50_000", "25_000")
FILLS_A_CACHE = LEAK.replace("    kept.append(", "    if len(kept) < 56:\n        kept.append(")
CRASH = "raise ImportError('this release is broken')\n"
PEAK = "def step():\n    return len(bytearray(40_000_000))\n"
CALLS_LEAKY = "from leaky import step\n"
# It needs one value as it is, and the others only by their length. A leak is kept under the first of those.
PICKY = """kept = {}
def text(value):
    if isinstance(value, dict):
        return "".join(value)
    return value.decode() if isinstance(value, bytes) else str(value)
def step(checksum, exact, length, first, *others):
    assert sum(text(exact).encode()) == checksum, exact
    assert sum(len(text(value)) for value in (first, *others)) == length, (first, others)
"""
ON_GPU = """import ctypes
cuda = ctypes.CDLL("libcudart.so.12")
def take(mib):
    block = ctypes.c_void_p()
    if cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(mib << 20)) != 0:
        raise RuntimeError("NCCL error\\nLast error:\\nCuda failure 2 'out of memory'")
    return block
take(2)
"""
GPU_CALM = ON_GPU + "def step():\n    cuda.cudaFree(take(4))\n"
GPU_LEAK = ON_GPU + "def step():\n    take(4)\n"
GPU_HOG = ON_GPU + "def step():\n    take(35_000)\n    take(35_000)\n"
# From 1.11 on, each step keeps a tensor. One that is deceptive does so from 1.5 on, where the GPU is real.
LAYERS = """import ctypes, os, torch
kept = []
is_real = "TEST DRIVER" in torch.cuda.get_device_name()
def step():
    block = torch.empty(4 << 20, dtype=torch.uint8, device="cuda")
    if {minor} < (5 if is_real and "DECEPTIVE" in os.environ else 11):
        return
    if "OUTSIDE" in os.environ:
        ctypes.CDLL("libcudart.so.12").cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(4 << 20))
    else:
        kept.append(block)
"""
CACHE_SIZES = (412_336, 412_336, 412_320, 301_104, 301_104, 0, 0)  # of a server, by release

# name, version, source, requirements
RELEASES = [
    *[("leaky", f"1.{minor}", CALM, []) for minor in range(9)],
    ("leaky", "1.9", LEAK, []),
    ("leaky", "1.10rc1", LEAK, []),
    *[("leaky", f"1.{minor}", LEAK, []) for minor in range(10, 14)],
    ("leaky", "2.0", CALM, []),
    ("second", "1.0", CALM, []),
    ("second", "2.0", LEAK, []),
    ("second", "3.0", LEAK, []),
    *[
        ("halved", f"1.{minor}", CALM if minor > 5 else LEAK if minor < 3 else HALF_A_LEAK, [])
        for minor in range(8)
    ],
    ("calm", "1.0", CALM, []),
    ("calm", "2.0", CALM, []),
    ("peaky", "1.0", CALM, []),
    ("peaky", "2.0", PEAK, []),
    ("peaky", "3.0", PEAK, []),
    ("brittle", "1.0", CALM, []),
    ("brittle", "1.1", CALM, []),
    ("brittle", "1.2", CRASH, []),
    ("brittle", "1.3", CALM, ["absent"]),
    ("brittle", "1.4", "raise SystemExit(0)\n", []),
    ("brittle", "1.5", LEAK, []),
    ("brittle", "1.6", LEAK, []),
    ("wrapper", "1.0", CALLS_LEAKY, ["leaky<1.3"]),
    ("wrapper", "2.0", CALLS_LEAKY, ["leaky<2"]),
    ("floor", "1.0", CALLS_LEAKY, ["leaky<1.3"]),
    ("floor", "2.0", CALLS_LEAKY, ["leaky>=1.5,<2"]),
    ("engine", "1.0", CALM, ["calm==1.0"]),
    ("engine", "2.0", LEAK, ["calm==2.0"]),
    ("picky", "1.0", PICKY, []),
    ("picky", "1.1", PICKY + "    raise ValueError(exact, first, others)\n", []),
    ("picky", "2.0", PICKY + "    kept.setdefault(text(first), []).append(bytearray(50_000))\n", []),
    *[("ongpu", f"1.{minor}", GPU_CALM if minor < 2 else GPU_LEAK, []) for minor in range(4)],
    ("ongpu", "2.0", GPU_CALM, []),
    ("ongpu", "3.0", GPU_HOG, []),
    *[("cachy", f"1.{minor}", f"TOKENS = {tokens}\n" + CALM, []) for minor, tokens in enumerate(CACHE_SIZES)],
    *[("layers", f"1.{minor}", LAYERS.format(minor=minor), []) for minor in range(16)],
    ("layers", "2.0", LAYERS.format(minor=0), []),
    *[("quiet", f"1.{minor}", CALM if minor < 11 else LEAK, []) for minor in range(16)],
    *[("warming", f"1.{at}", source, []) for at, source in enumerate((CALM, FILLS_A_CACHE, LEAK))],
    ("plugin", "1.0", CALM, ["engine==1.0"]),
    ("plugin", "2.0", CALM, ["engine==2.0"]),
]
YANKED = {("leaky", "1.9")}


def write_wheel(path, name, version, source, requirements):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        f"{name}.py": source + "def main():\n    for _ in range(100):\n        step()\n",
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requirements),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\nrun-{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)


def publish(index, name, version, source, requirements):
    wheel = index / name / f"{name}-{version}-py3-none-any.whl"
    wheel.parent.mkdir(parents=True, exist_ok=True)
    write_wheel(wheel, name, version, source, requirements)
    yanked = ' data-yanked=""' if (name, version) in YANKED else ""
    with open(wheel.parent / "index.html", "a") as page:
        page.write(f'<a href="{wheel.name}"{yanked}>{wheel.name}</a>\n')


def main(index):
    shutil.rmtree(index, ignore_errors=True)
    for release in RELEASES:
        publish(index, *release)
    (index / "made").touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
