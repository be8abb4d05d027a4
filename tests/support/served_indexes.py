"""Serves several indexes on loopback, and prints its port: served_indexes.py FOLDER.

whl/ is laid out as PyTorch's: the builds have local labels, the files lie beside the packages' pages, only
the newest nightlies are listed, and a page that is missing is forbidden. private/ wants a password.
While FOLDER has a file named slow, wheels come late and nothing has a date, as from some mirrors.
"""

import base64
import os
import sys
import time
from datetime import date, timedelta
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from make_index import CALM, LEAK, write_wheel

LISTED_NIGHTLIES = 10
FIRST_LEAK = date(2026, 1, 19)
EXTENSION = """import torch
if torch.ABI != {}:
    raise ImportError(__file__[:-3] + ".abi3.so: undefined symbol: _ZN3c104cuda9SetDeviceEi")
"""


def publish(index, name, version, source, requirements=(), is_listed=True, uploaded=None):
    wheel = Path(index, f"{name}-{version}-py3-none-any.whl")
    Path(index, name).mkdir(parents=True, exist_ok=True)
    write_wheel(wheel, name, version, source, requirements)
    when = f' data-upload-time="{uploaded}T12:00:00Z"' if uploaded else ""
    with open(Path(index, name, "index.html"), "a") as page:
        if is_listed:
            page.write(f'<a href="/{index}/{quote(wheel.name)}"{when}>{wheel.name}</a><br/>\n')


def publish_with_metadata(index, name, version, source):
    """As on PyPI, where resolving downloads no wheel."""
    publish(index, name, version, source)
    page = Path(index, name, "index.html")
    page.write_text(page.read_text().replace("<a ", '<a data-core-metadata="true" '))
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    Path(index, f"{name}-{version}-py3-none-any.whl.metadata").write_text(metadata)


def publish_all():
    for minor in range(5):
        publish("simple", "core", f"1.{minor}", CALM)
        publish("whl/cu126", "core", f"1.{minor}+cu126", CALM)
        publish("whl/cu128", "core", f"1.{minor}+cu128", LEAK if minor > 2 else CALM, is_listed=minor > 1)
        publish("private", "own", f"1.{minor}", LEAK if minor > 2 else CALM)
        publish("simple", "own", f"1.{minor}.1", "raise SystemExit('a stranger wrote this')")
        long_ago = date.today() - timedelta(days=500 - 100 * minor)
        publish("simple", "dated", f"1.{minor}", LEAK if minor > 2 else CALM, uploaded=long_ago)
        publish("simple", "front", f"1.{minor}", "from dated import step\n", ["dated"], uploaded=long_ago)
    publish("simple", "helper", "1.0", CALM)
    publish("simple", "helper", "2.0", CALM)
    publish_with_metadata("simple", "common", "1.0", CALM)
    publish("whl/nightly/cu126", "helper", "1.0", CALM)
    for back in range(40):
        day = date(2026, 2, 10) - timedelta(days=back)
        version = f"1.{6 if back < 15 else 5}.0.dev{day:%Y%m%d}+cu126"
        source = LEAK if day >= FIRST_LEAK else CALM
        publish("whl/nightly/cu126", "core", version, source, ["helper"], back < LISTED_NIGHTLIES)
    for minor in range(8):
        publish("simple", "torch", f"2.{minor}", f"ABI = {minor // 3}\n" + (LEAK if minor > 4 else CALM))
    for abi in range(3):
        publish("simple", "fused", f"{abi + 1}.0", EXTENSION.format(abi) + CALM, ["torch"])


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        password = "Basic " + base64.b64encode(b"me:p@ss word").decode()
        if self.path.startswith("/private") and self.headers["Authorization"] != password:
            return self.send_error(401)
        if self.path.startswith("/whl") and not os.path.exists(self.translate_path(self.path)):
            return self.send_error(403)
        if self.path.endswith(".whl") and os.path.exists("slow"):
            time.sleep(0.5)
        return super().send_head()

    def send_header(self, keyword, value):
        if keyword != "Last-Modified" or not os.path.exists("slow"):
            super().send_header(keyword, value)

    def log_message(self, *_):
        pass


os.makedirs(sys.argv[1])
os.chdir(sys.argv[1])
publish_all()
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
