"""The one file that the parts write. It is whole after each addition, in case a part is cut short."""

from __future__ import annotations

import threading
import zipfile
import zlib
from pathlib import Path

MOST_BYTES = 15 << 20


class Archive:
    def __init__(self, path: Path, part: str) -> None:
        """Keeps what other parts wrote, and drops what an earlier run of this one did."""
        self.path = path
        self.part = part
        self.lock = threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        fresh = path.with_suffix(".new")
        with zipfile.ZipFile(fresh, "w", zipfile.ZIP_DEFLATED) as new:
            if path.exists():
                with zipfile.ZipFile(path) as old:
                    for name in old.namelist():
                        if not name.startswith(f"{part}/"):
                            new.writestr(name, old.read(name))
        fresh.replace(path)

    def add(self, name: str, content: str | bytes) -> bool:
        """False when there is no room for it."""
        data = content.encode() if isinstance(content, str) else content
        with self.lock:
            if self.path.stat().st_size + len(zlib.compress(data)) > MOST_BYTES:
                return False
            with zipfile.ZipFile(self.path, "a", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(f"{self.part}/{name}", data)
        return True
