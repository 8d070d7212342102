"""Logs that carry no secret."""

import logging
import re

_SECRETS = re.compile(r"(?<=://)[^/\s]*(?=@)|\b(?:initlab_[\w-]{43}|hf_[A-Za-z0-9]{30,})")


def redact(text: str) -> str:
    """Hide tokens and the passwords in URLs, which libraries' error messages may quote."""
    return _SECRETS.sub("***", text)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def configure_logging(role: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting(f"%(asctime)s %(levelname)s {role} %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("initlab_api", "initlab_shared", "initlab_worker", "__main__"):
        logging.getLogger(package).setLevel(logging.INFO)
