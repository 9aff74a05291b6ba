"""One peer's process: `python -m peers NAME cpu|cuda`, with benches/ on PYTHONPATH.

It prints its version, then answers each line of JSON on stdin with one line. A request's `do` names
a method of `Runner`. A reply with `status` and `why` says that the peer could not do it.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from . import PEERS


def running_threads() -> int:
    count = 0
    for status in Path("/proc/self/task").glob("*/stat"):
        with suppress(OSError):  # The thread has ended.
            count += status.read_text().rpartition(") ")[2].startswith("R")
    return count


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would slow the next contender."""
    deadline = time.monotonic() + 0.3
    while running_threads() > 1 and time.monotonic() < deadline:
        time.sleep(0.0005)


def answer(replies: TextIO, work: Callable[[], Any]) -> None:
    try:
        reply = work()
    except Exception as error:  # noqa: BLE001 - whatever a peer raises, the run goes on.
        status = "failed"
        if isinstance(error, ModuleNotFoundError | FileNotFoundError):
            status = "missing"
        elif isinstance(error, NotImplementedError):
            status = "unsupported"
        reply = {"status": status, "why": " ".join(str(error).split())[:160]}
    wait_until_idle()
    print(json.dumps(reply), file=replies, flush=True)


def main(name: str, device: str) -> None:
    # The libraries' own output must not get among the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    runner = None

    def start() -> str:
        nonlocal runner
        from .runner import Runner  # It needs NumPy, which may be missing too.

        module, class_name = PEERS[name].split(":")
        peer = getattr(importlib.import_module(module, __package__), class_name)(device == "cuda")
        runner = Runner(peer)
        return str(peer.version)

    answer(replies, start)
    if runner is not None:
        for line in sys.stdin:
            request = json.loads(line)
            answer(replies, partial(getattr(runner, request.pop("do")), **request))


main(*sys.argv[1:])
