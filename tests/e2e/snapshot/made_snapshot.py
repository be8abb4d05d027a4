"""Writes snapshots as PyTorch does, from a toy allocator that reuses only blocks of the same size.

As a program: made_snapshot.py FILE STEPS DEPTH writes a training run with that many frames in each stack.
"""

import collections
import pickle
import sys

MIB = 1 << 20
MODULE = "/env/site-packages/torch/nn/modules/module.py:1562:_call_impl"


class Card:
    def __init__(self, device=0):
        self.device = device
        self.segments = {}
        self.cached = collections.defaultdict(list)
        self.trace = []
        self.annotations = []
        self.frames = {}
        self.next_address = 0x7F0000000000

    def stack(self, places):
        """From "file:line:function", the innermost first. PyTorch too shares each frame's dict."""
        for place in places:
            if place not in self.frames:
                file, line, name = place.rsplit(":", 2)
                self.frames[place] = {"filename": file, "line": int(line), "name": name}
        return [self.frames[place] for place in places]

    def note(self, action, places=(), **figures):
        time = len(self.trace) + 1
        self.trace.append(dict(action=action, stream=0, time_us=time, frames=self.stack(places), **figures))

    def alloc(self, size, *places):
        if self.cached[size]:
            address = self.cached[size].pop()
        else:
            self.next_address -= size
            address = self.next_address
            self.note("segment_alloc", places, addr=address, size=size)
        self.segments[address] = dict(
            address=address,
            size=size,
            requested_size=size,
            state="active_allocated",
            frames=self.stack(places),
        )
        self.note("alloc", places, addr=address, size=size)
        return address

    def free(self, *addresses, places=()):
        for address in addresses:
            block = self.segments[address]
            block.update(state="inactive", frames=[])
            self.cached[block["size"]].append(address)
            for action in "free_requested", "free_completed":
                self.note(action, places, addr=address, size=block["size"])

    def empty_cache(self):
        for size, addresses in self.cached.items():
            while addresses:
                self.note("segment_free", addr=self.segments.pop(addresses.pop())["address"], size=size)

    def optimizer_step(self):
        self.annotations.append(
            dict(stage="START", name="Optimizer.step#SGD.step", time_us=len(self.trace) + 1)
        )

    def forward(self, layers=6, outer=("train.py:9:<module>",)):
        return [self.alloc(20 * MIB, "model.py:5:forward", MODULE, *outer) for _ in range(layers)]

    def snapshot(self, last=None):
        segments = [
            dict(
                device=self.device, address=address, total_size=block["size"], stream=0, blocks=[dict(block)]
            )
            for address, block in sorted(self.segments.items())
        ]
        trace = self.trace if last is None else self.trace[len(self.trace) - last :]
        traces = [[] for _ in range(self.device)] + [trace]
        return dict(segments=segments, device_traces=traces, external_annotations=self.annotations)


def dump(contents, file="job.pickle", protocol=4):
    with open(file, "wb") as output:
        pickle.dump(contents, output, protocol)


def train(steps, kept=0, outer=("train.py:9:<module>",), layers=6):
    card = Card()
    card.alloc(40 * MIB, "model.py:2:__init__", "train.py:3:<module>")
    for _ in range(steps):
        batch = card.alloc(12 * MIB, "train.py:8:<module>")
        activations = card.forward(layers, outer)
        if kept:
            card.alloc(kept, "train.py:10:<module>")
        card.free(batch, *activations, places=outer)
    return card


if __name__ == "__main__":
    steps, depth = int(sys.argv[2]), int(sys.argv[3])
    outer = [f"blocks.py:{line + 1}:forward" if line % 2 else f"??:0:op{line}" for line in range(depth)]
    card = train(steps, 10 * MIB, outer, layers=depth)
    card.empty_cache()
    card.optimizer_step()
    card.note("oom", size=MIB, device_free=0)
    dump(card.snapshot(last=len(card.trace) - 3), sys.argv[1])
