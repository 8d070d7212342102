"""The client against a service that refuses, drops replies and restarts."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import initlab
from initlab import errors, requests, waiting
from initlab.connection import Connection
from initlab.references import Reference
from tests.support.processes import free_port, until
from tests.support.stack import TINY

PROBLEM = {"Content-Type": "application/problem+json"}


class Scripted(BaseHTTPRequestHandler):
    """Gives the server's `replies` in turn. None hangs up."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.asked.append(self.headers)
        if reply := self.server.replies.pop(0):
            status, headers, body = reply
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Scripted) as made:
        made.asked, made.url = [], f"http://127.0.0.1:{made.server_port}"
        threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
        yield made
        made.shutdown()


def test_every_try_of_a_request_has_one_key_and_the_next_request_another(server):
    server.replies = [None, (502, {}, b"<html>"), (202, {}, b'{"id": 1}'), (202, {}, b"{}")]
    connection = Connection(server.url)
    assert connection.send("POST", "/v1/jobs", TINY) == {"id": 1}
    connection.send("POST", "/v1/jobs", TINY)
    *tries, following = (headers["Idempotency-Key"] for headers in server.asked)
    assert tries == [tries[0]] * 3
    assert following != tries[0]


@pytest.mark.parametrize(
    ("reply", "kind", "message"),
    [
        ((401, PROBLEM, b'{"detail": "No."}'), errors.Unauthorized, "No. .*INITLAB_TOKEN"),
        ((429, PROBLEM, b'{"detail": "Full."}'), errors.TooMany, "Full."),
        ((503, PROBLEM, b'{"detail": "Down."}'), errors.Unavailable, "Down."),
        ((500, {}, b"oops"), errors.InitlabError, "answered 500"),
        ((302, {"Location": "/login"}, b""), errors.InitlabError, "answered 302"),
        ((200, {}, b"<html>"), errors.InitlabError, "is not initlab"),
        ((200, {}, b"{}"), errors.InitlabError, "Install the release that it runs"),
        (None, errors.Unreachable, "No answer"),
    ],
)
def test_errors_have_types(server, reply, kind, message):
    server.replies = [reply]
    with pytest.raises(kind, match=message) as caught:
        initlab.Client(server.url, patience=0).job(1)
    assert type(caught.value) is kind


def test_an_absent_service_is_reported_without_waiting_or_showing_a_password(monkeypatch):
    monkeypatch.setattr("time.sleep", None)
    with pytest.raises(errors.Unreachable, match="initlab serve") as caught:
        initlab.Client(f"http://me:hunter2@127.0.0.1:{free_port()}").jobs()
    assert "hunter2" not in str(caught.value)


def test_a_mangled_token_or_address_is_named_and_not_quoted():
    with pytest.raises(errors.Invalid, match="INITLAB_TOKEN") as caught:
        initlab.Client(token="hunter2\nmore")
    assert "hunter2" not in str(caught.value)
    with pytest.raises(errors.Invalid, match="must look like http"):
        initlab.Client("localhost:8000")


def test_this_machine_is_reached_without_the_proxy(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("INITLAB_TOKEN", "secret\r\n")
    server.replies = [(200, {}, b"{}")]
    Connection(server.url).get("/v1/me")
    assert server.asked[0]["Authorization"] == "Bearer secret"


def test_a_download_that_is_cut_short_leaves_the_old_file(server, tmp_path):
    server.replies = [(200, {"Content-Length": 100}, b"half")]
    (target := tmp_path / "rows.csv").write_text("old")
    with pytest.raises(errors.Unreachable):
        Connection(server.url).save("/v1/exports/jobs.csv", target)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_what_cannot_be_sent_faithfully_is_not_sent(server):
    client = initlab.Client(server.url)
    levels = (f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]" for n in range(12))
    with pytest.raises(errors.TooLarge):
        client.submit(requests.parse_value("\n".join([f"k0: &k0 {'x' * 999}", *levels]), "f"))
    with pytest.raises(errors.Invalid, match="type set"):
        client.submit(tags={"a"})
    with pytest.raises(errors.Invalid, match="id: Give at least one"):
        client.jobs(id=[])
    assert server.asked == []


@pytest.mark.parametrize("stack", ["sqlite"], indirect=True)
def test_waiting_says_why_and_outlasts_a_restart_of_the_api(stack):
    stack.start_api()
    client, updates = initlab.Client(stack.url), []
    job, experiment = client.submit(TINY), client.submit(TINY, seeds=1, epochs=1)
    for work in (job, experiment):
        with pytest.raises(errors.WaitTimeout, match="No worker can run this"):
            client.wait(work, timeout=0)
    with ThreadPoolExecutor() as pool:
        arguments = Connection(stack.url), Reference("job", job.id), 120, updates.append
        waited = pool.submit(waiting.wait, *arguments)
        until(lambda: updates)
        stack.api.kill()
        until(lambda: "Trying again" in updates[-1].note)
        stack.api.start()
        client.cancel(job)
        assert waited.result()["state"] == "cancelled"
