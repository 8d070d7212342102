"""The process that holds vl-convert. It answers on the connection whose descriptor it is given."""

import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import vl_convert

_PNG_SCALE = 2


def convert(form: str, spec: dict[str, Any] | None) -> bytes:
    if spec is None:
        return vl_convert.javascript_bundle().encode()  # type: ignore[call-arg]
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    if form == "png":
        return vl_convert.svg_to_png(svg, scale=_PNG_SCALE)
    return vl_convert.svg_to_pdf(svg) if form == "pdf" else svg.encode()


def main(connection: Connection) -> None:
    while True:
        request = connection.recv()
        try:
            connection.send(convert(*request))
        except ValueError as error:
            connection.send(error)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        main(Connection(int(sys.argv[1])))
