"""Leaks: a proxy's forward() loop keeps each of 1000 packets of 100 KB after it has sent them."""

import hashlib


class Proxy:
    def __init__(self, ports):
        self.routes, self.sent = {}, []
        for port in ports:
            self.routes[port] = port + 1000

    def forward(self, count):
        for number in range(count):
            packet = bytes([number % 256]) * 100_000
            hashlib.sha256(packet * 15).digest()
            self.sent.append(packet)


proxy = Proxy(range(8000, 8010))
proxy.forward(1000)
