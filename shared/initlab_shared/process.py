"""What our long-running processes have in common: periodic tasks, and clean exits."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from initlab_shared.errors import InitlabError
from initlab_shared.logs import redact
from initlab_shared.store.db.database import OUTAGES, outage_reason

log = logging.getLogger(__name__)


@contextmanager
def explained_exit() -> Iterator[None]:
    """Exit with one line, not a traceback, on an error that the operator can fix."""
    try:
        yield
    except (InitlabError, OSError) as error:
        sys.exit(redact(str(error)))
    except OUTAGES as error:
        sys.exit(f"{outage_reason(error)} Check INITLAB_DATABASE_URL.")


def repeat(task: Callable[[], object], seconds: float, stop: threading.Event) -> None:
    """Run a periodic task in a thread until `stop`. A repeated error is logged only once."""

    def loop() -> None:
        last = None
        while not stop.is_set():
            try:
                task()
                last = None
            except Exception as error:
                known = isinstance(error, (*OUTAGES, InitlabError))
                message = outage_reason(error) if isinstance(error, OUTAGES) else str(error)
                if message != last:
                    log.warning("%s: %s", task.__name__, message, exc_info=not known)
                last = message
            stop.wait(seconds)

    threading.Thread(target=loop, name=task.__name__, daemon=True).start()
