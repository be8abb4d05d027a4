"""Serves an index on loopback, and prints its port: failing_index.py INDEX FAULT_FILE.

While that file names a fault, the wheel of leaky 1.8, which a search needs late, has it.
"""

import os
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        self.fault = Path(sys.argv[2]).read_text() if "leaky-1.8-" in self.path else ""
        if self.fault.isdigit():
            return self.send_error(int(self.fault))
        return None if self.fault == "hang up" else super().send_head()

    def copyfile(self, source, destination):
        destination.write(source.read(300 if self.fault == "cut" else -1))

    def log_message(self, *_):
        pass


os.chdir(sys.argv[1])
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
