"""Turns archives of the part `check` into fixtures and a table: importing.py TREE ARCHIVE..."""

from __future__ import annotations

import json
import re
import sys
import zipfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
PAGE = """# Real GPUs beside their virtual twins

Each table is from [`ci/gpu-check`](../guide/gpus.md#checking-a-real-gpu).
"""
# The judge needs none of these, and they tell of the contributor's machine.
PRIVATE_LINES = {"origin", "import", "module", "read", "source", "library"}


def anonymous(series: str) -> str:
    folder = series.partition("\n")[0].split("\t")[2]
    lines = [
        line
        for line in series.replace(folder, "/workloads").splitlines()
        if line.split("\t")[0] not in PRIVATE_LINES
    ]
    text = re.sub(r"\t/[^\t\n]*-packages/", "\t/site-packages/", "\n".join(lines) + "\n")
    text = re.sub(r"(?m)^(python\t[^\t]*\t[^\t]*\t).*$", r"\1/python", text)
    for number, uuid in enumerate(dict.fromkeys(re.findall(r"GPU-[0-9a-f-]{36}", text))):
        text = text.replace(uuid, f"GPU-{number}")
    return text


def add_table(page: Path, table: str) -> None:
    """In place of any earlier one for the same GPU and torch."""
    heading = table.partition("\n")[0] + "\n"
    sections = re.split(r"(?m)^(?=## )", page.read_text() if page.exists() else PAGE)
    kept = [section.strip() for section in sections if not section.startswith(heading)]
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text("\n\n".join([*kept, table]))


def take(archive: zipfile.ZipFile, tree: Path) -> None:
    if "check/gpu.json" not in archive.namelist():
        sys.exit(
            f"{archive.filename} has no table; run ci/gpu-check check FOLDER on the machine with the GPU."
        )
    gpu = json.loads(archive.read("check/gpu.json"))
    if gpu["is_rehearsal"] and tree.resolve() == PROJECT:
        sys.exit(f"{archive.filename} is from the test driver, which is no GPU.")
    for name in archive.namelist():
        match = re.fullmatch(r"check/real/(\w+)/series-1\.tsv", name)
        result = json.loads(archive.read(f"check/real/{match[1]}/result.json")) if match else {}
        if not match or result["verdict"] not in ("flat", "grows", "oom"):
            continue
        label = re.sub(r"[^\w.+-]", "-", f"{gpu['name']}-torch-{result['environment']['packages']['torch']}")
        file = tree / "tests/fixtures/real-gpus" / label / f"{match[1]}.tsv"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(anonymous(archive.read(name).decode(errors="replace")))
        file.with_suffix(".json").write_text(
            json.dumps({key: result[key] for key in ("verdict", "peaks")}) + "\n"
        )
        print(file)
    add_table(tree / "docs/reference/real-gpus.md", archive.read("check/table.md").decode())


def main(tree: str, *archives: str) -> None:
    if not archives:
        sys.exit("usage: ci/gpu-check --import ARCHIVE...")
    for path in archives:
        try:
            with zipfile.ZipFile(path) as archive:
                take(archive, Path(tree))
        except (OSError, zipfile.BadZipFile) as error:
            sys.exit(f"{path} cannot be imported ({error}); give the gpu-check.zip that ci/gpu-check wrote.")


main(*sys.argv[1:])
