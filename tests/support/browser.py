"""Headless Chromium, with a record of every complaint and every request."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.data import missing

_QUIET = ["--disable-gpu", "--disable-quic"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed(), args=_QUIET)


def installed():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


class Visit:
    """A tab of a fresh profile. Requests that would leave the service are recorded."""

    def __init__(self, browser, url, **context):
        self.url, self.complaints, self.requests = url, [], []
        context = {"viewport": {"width": 1280, "height": 900}} | context
        self.page = browser.new_context(base_url=url, **context).new_page()
        self.page.set_default_timeout(60_000)
        self.page.on("console", self._heard)
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def _heard(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(message.text)

    def figure(self, name):
        """Scroll to a figure, and wait until it has marks."""
        found = self.page.locator(f"figure[data-name={name}]")
        found.scroll_into_view_if_needed()
        expect(found).to_have_attribute("data-state", "rendered")
        return found

    def render_all(self):
        self.page.locator("h1").wait_for()
        for found in self.page.locator("figure:visible").all():
            found.scroll_into_view_if_needed()
            found.and_(self.page.locator("[data-state]")).wait_for()

    def expect_refusals(self, *statuses):
        """Chromium logs each refused request as an error. These were provoked."""
        self.page.close()
        provoked = [f"responded with a status of {status}" for status in statuses]
        self.complaints = [c for c in self.complaints if not any(p in c for p in provoked)]

    def outside(self):
        ours = (f"{self.url}/", f"blob:{self.url}/", "data:")
        return [url for url in self.requests if not url.startswith(ours)]


@pytest.fixture(scope="module")
def browser():
    if not installed():
        missing("chromium on PATH")
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens tabs. None may complain, or ask anything of another host."""
    visits = []

    def open_tab(url, path, **context):
        visits.append(Visit(browser, url, **context))
        visits[-1].page.goto(path)
        return visits[-1]

    yield open_tab
    for each in visits:
        each.page.context.close()
        assert each.complaints == []
        assert each.outside() == []
