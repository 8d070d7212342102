"""The requests in the README and the manual run as they stand, and their links lead somewhere."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.stack import Stack

README = (ROOT / "README.md").read_text()


def blocks(text):
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run(stack, language, code):
    """Returns what the block prints. A request that is refused fails it."""
    code = code.replace("localhost:8000", stack.url.removeprefix("http://"))
    strict = 'curl() { command curl --noproxy "*" --fail-with-body -w "\\n" "$@"; }\n'
    command = ["bash", "-ec", strict + code] if language == "sh" else [sys.executable, "-c", code]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"INITLAB_URL": stack.url, "PATH": path}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, cwd=stack.folder
    )
    assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def test_the_readmes_requests_run(tmp_path, data_dir):
    curl, command, client, full_size, reading = (
        block for block in blocks(README.partition("\n## ")[2])
    )
    with Stack(tmp_path) as stack:
        worker = stack.start_api().start_worker()
        assert '"verdict":"pending"' in run(stack, *curl)
        printed = [run(stack, *command), run(stack, *client)]
        (group,) = stack.get("/v1/experiments/1/comparison")["groups"]
        verdict = group["arms"][1]["vs_baseline"]["verdict"]
        assert verdict != "pending"
        assert all(verdict in text for text in printed)
        assert "event: end" in run(stack, *reading)

        worker.stop()  # These two take a minute each, and the rest are only to be accepted.
        jobs = [json.loads(line) for line in run(stack, *full_size).splitlines()]
        assert [job["spec"]["network"]["name"] for job in jobs] == ["resnet32", "alexnet"]
        for page in ("api.md", "experiments.md"):
            for block in blocks((ROOT / "docs" / page).read_text()):
                assert run(stack, *block)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files_and_headings(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, target
