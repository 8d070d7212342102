"""Runs `python -m MODULE ARGUMENTS` until standard input closes.

The kernel closes a pipe however its writer dies, so even kill -9 of a parent ends this child.
"""

import os
import runpy
import signal
import sys
import threading
import time

GRACE_SECONDS = 10


def _exit_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, name="parent-watch", daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
