"""Hosts the replayer: loads this environment's LibTorch, and does the little that only Python can.

    python replay.py RECORDING PLAN...

There is a PLAN for each rank: its steps, and the four numbers of a Repeat, with commas between.
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
import tempfile
from typing import Any

COUNT_CARDS, EMPTY_CACHE, MAKE_GROUP, SET_HOOKS = range(4)  # Request
Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int, ctypes.POINTER(ctypes.c_int64), ctypes.c_size_t)


class ReplayError(Exception):
    """The harness gives its text as the reason why the trial is broken."""


class Host:
    def __init__(self, rank: int, ranks: int, meeting_place: str) -> None:
        import torch

        self.torch = torch
        self.rank, self.ranks, self.meeting_place = rank, ranks, meeting_place
        self.groups: list[object] = []
        self.hooks = torch.autograd.graph.saved_tensors_hooks(self.forget, self.invent)
        self.error: BaseException | None = None

    def answer(self, request: int, numbers: Any, count: int) -> int:  # noqa: ANN401
        handlers = (self.count_cards, self.empty_cache, self.make_group, self.set_hooks)
        try:
            return handlers[request](numbers[:count]) or 0
        except BaseException as error:  # ctypes would only print it
            self.error = error
            return -1

    def count_cards(self, _: list[int]) -> int:
        if not self.torch.cuda.is_available():
            return 0
        self.torch.cuda.init()
        return int(self.torch.cuda.device_count())

    def empty_cache(self, _: list[int]) -> None:
        self.torch.cuda.empty_cache()

    def make_group(self, ranks: list[int]) -> int:
        distributed = self.torch.distributed
        if self.groups:
            group = distributed.new_group(ranks)
        else:
            backend = "cpu:gloo,cuda:nccl" if self.torch.cuda.is_available() else "gloo"
            store = distributed.FileStore(self.meeting_place, self.ranks)
            distributed.init_process_group(backend, store=store, rank=self.rank, world_size=self.ranks)
            group = distributed.group.WORLD
        self.groups.append(group)
        # pybind11 keeps the C++ object's address right after Python's own header.
        return (
            ctypes.c_int64.from_address(id(group) + object.__basicsize__).value if self.rank in ranks else 0
        )

    def set_hooks(self, are_on: list[int]) -> None:
        if are_on[0]:
            self.hooks.__enter__()
        else:
            self.hooks.__exit__()

    def forget(self, tensor: Any) -> object:  # noqa: ANN401
        base = tensor if tensor._base is None else tensor._base
        if base.is_leaf and base.requires_grad:
            return tensor
        return tensor.shape, tensor.stride(), tensor.dtype, tensor.device

    def invent(self, kept: Any) -> object:  # noqa: ANN401
        if not isinstance(kept, tuple):
            return kept
        return self.torch.empty_strided(*kept[:2], dtype=kept[2], device=kept[3]).zero_()

    def check(self, failure: bytes | None) -> None:
        if self.error is not None:
            raise self.error
        if failure is not None:
            text = failure.decode(errors="replace")
            raise RuntimeError(text[1:]) if text.startswith("!") else ReplayError(text)


def play(recording: str, plan: str, host: Host) -> None:
    steps, *repeat = map(int, plan.split(","))
    replayer = ctypes.CDLL(os.environ["MEMBISECT_COMPANION"])
    replayer.membisect_open.restype = replayer.membisect_play.restype = ctypes.c_char_p
    callback = Callback(host.answer)
    host.check(
        replayer.membisect_open(os.fsencode(recording), host.rank, callback, (ctypes.c_int64 * 4)(*repeat))
    )
    host.check(replayer.membisect_play())
    for _ in range(steps):
        host.check(replayer.membisect_play())
    if host.ranks > 1:
        # Rank 0 must not take its end of a collective away from the others.
        store = host.torch.distributed.distributed_c10d._get_default_store()
        store.set(f"done {host.rank}", "")
        store.wait([f"done {rank}" for rank in range(host.ranks)])


def run_ranks(count: int, meeting_place: str) -> bool:
    def start(rank: int) -> subprocess.Popen[bytes]:
        ours = {"RANK": str(rank), "LOCAL_RANK": str(rank), "MEMBISECT_MEETING": meeting_place}
        shared = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        return subprocess.Popen([sys.executable, *sys.argv], env={**shared, **os.environ, **ours})

    ranks = list(map(start, range(count)))
    succeeded = all(os.wait()[1] == 0 for _ in ranks)
    list(map(subprocess.Popen.kill, ranks))
    return succeeded


def main() -> None:
    recording, *plans = sys.argv[1:]
    if "MEMBISECT_MEETING" in os.environ:
        rank = int(os.environ["RANK"])
        return play(recording, plans[rank], Host(rank, len(plans), os.environ["MEMBISECT_MEETING"]))
    # Without a name, so that nothing is left when the trial is stopped.
    with tempfile.TemporaryFile() as file:
        meeting_place = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        if len(plans) == 1:
            play(recording, plans[0], Host(0, 1, meeting_place))
        elif not run_ranks(len(plans), meeting_place):
            sys.exit(1)
    return None


if __name__ == "__main__":
    main()
