"""What our long-running processes have in common: background chores, and clean exits."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from initlab_shared.errors import InitlabError
from initlab_shared.logs import redact
from initlab_shared.store.database import OUTAGES, outage_reason

log = logging.getLogger(__name__)


@contextmanager
def explained_exit() -> Iterator[None]:
    """End the process with one line, not a traceback, for what its operator can put right."""
    try:
        yield
    except InitlabError as error:
        sys.exit(redact(str(error)))
    except OUTAGES as error:
        sys.exit(f"{outage_reason(error)} Check INITLAB_DATABASE_URL.")
    except ValidationError as error:
        if error.title != "Settings":
            raise
        first = error.errors()[0]
        sys.exit(f"INITLAB_{str(first['loc'][0]).upper()}: {first['msg']}.")


def repeat(chore: Callable[[], object], seconds: float, stop: threading.Event) -> None:
    """Do a chore in a thread until `stop`. No error ends it, and one that recurs is logged once."""

    def loop() -> None:
        last = None
        while not stop.is_set():
            try:
                chore()
                last = None
            except Exception as error:
                known = isinstance(error, (*OUTAGES, InitlabError))
                message = outage_reason(error) if isinstance(error, OUTAGES) else str(error)
                if message != last:
                    log.warning("%s: %s", chore.__name__, message, exc_info=not known)
                last = message
            stop.wait(seconds)

    threading.Thread(target=loop, name=chore.__name__, daemon=True).start()
