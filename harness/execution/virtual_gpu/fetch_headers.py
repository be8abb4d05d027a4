"""Takes the headers that a list names out of wheels, from the index that pip is set to use.

The wheels come to over 1 GB, so only the needed ranges of each are read where the index allows that.

    python fetch_headers.py FOLDER [LIST]

The default list is headers.txt, which names NVIDIA's.
"""

from __future__ import annotations

import io
import shutil
import sys
import tempfile
import zipfile
from fnmatch import fnmatch
from pathlib import Path
from typing import IO, Any

# pip has no public way to give a wheel's address, and only pip knows its own indexes, proxies and logins.
from pip._internal.commands import create_command

NVIDIA_LIST = Path(__file__).with_name("headers.txt")


class RemoteFile(io.RawIOBase):
    def __init__(self, session: Any, url: str, size: int) -> None:  # noqa: ANN401
        self.session, self.url, self.size, self.position = session, url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:  # noqa: ANN401
        end = min(self.position + len(buffer), self.size)
        if end <= self.position:
            return 0
        content = get_range(self.session, self.url, self.position, end).content
        buffer[: len(content)] = content
        self.position += len(content)
        return len(content)


def get_range(session: Any, url: str, start: int, end: int) -> Any:  # noqa: ANN401
    headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    response = session.get(url, headers=headers, stream=True)
    response.raise_for_status()
    return response


def open_wheel(session: Any, url: str) -> IO[bytes]:  # noqa: ANN401
    with get_range(session, url, 0, 1) as response:
        if response.status_code == 206:
            size = int(response.headers["Content-Range"].rpartition("/")[2])
            return io.BufferedReader(RemoteFile(session, url, size), 128 * 1024)
        whole = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(response.raw, whole)
        return whole


def fetch(folder: Path, wanted: Path) -> None:
    pip: Any = create_command("download")
    options, _ = pip.parse_args(["--no-cache-dir"])
    with pip.main_context():
        session = pip.get_default_session(options)
        finder = pip._build_package_finder(options, session)
        for line in wanted.read_text().splitlines():
            if line.startswith("#"):
                continue
            name, version, subfolder, *patterns = line.split()
            links = [each.link for each in finder.find_all_candidates(name) if str(each.version) == version]
            wheels = [link.url_without_fragment for link in links if link.is_wheel]
            if not wheels:
                raise OSError(f"pip's index has no {name} {version} for this machine")
            with open_wheel(session, wheels[0]) as file, zipfile.ZipFile(file) as wheel:
                for member in wheel.namelist():
                    header = member.partition("/include/")[2]
                    if ".." not in header and any(fnmatch(header, pattern) for pattern in patterns):
                        target = folder / subfolder / header
                        target.parent.mkdir(parents=True, exist_ok=True)
                        target.write_bytes(wheel.read(member))


def main() -> None:
    folder = Path(sys.argv[1])
    wanted = Path(sys.argv[2]) if len(sys.argv) > 2 else NVIDIA_LIST
    fetched = folder / wanted.name  # written last, so it stands for a complete set
    if fetched.is_file() and fetched.read_text() == wanted.read_text():
        return
    try:
        fetch(folder, wanted)
    except (OSError, zipfile.BadZipFile) as error:
        what = "NVIDIA's headers" if wanted == NVIDIA_LIST else f"the headers that {wanted} names"
        sys.exit(f"Could not fetch {what}: {error}")
    shutil.copyfile(wanted, fetched)


if __name__ == "__main__":
    main()
