"""The product as others install it. Dependencies are borrowed, since torch alone is gigabytes."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from initlab_shared.settings import Settings
from tests.support import ROOT
from tests.support.data import missing
from tests.support.processes import Child

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [
    ROOT / path for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]


def run(*command, **options):
    result = subprocess.run([str(c) for c in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(what, folder):
    """Into a new environment that has our dependencies, but not the checkout. Returns its bin."""
    venv.create(folder, symlinks=True)
    # A path in a .pth file is searched, but its own .pth files, the checkout's among them, are not.
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    alone = ("--no-deps", "--no-index", "--no-build-isolation", "--no-compile")
    run(folder / "bin/python", "-m", "pip", "install", "--ignore-installed", *alone, what)
    where = "import initlab; print(initlab.__file__)"
    assert run(folder / "bin/python", "-c", where, cwd=folder).startswith(str(site))
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, which is thereby checked too."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_has_every_file_of_the_packages_and_no_other(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {
        str(file.relative_to(package.parent))
        for package in PACKAGES
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }


def test_from_the_wheel_it_migrates_trains_and_shows_its_page(wheel, tmp_path):
    command = install(wheel, tmp_path / "env") / "initlab"
    (home := tmp_path / "home").mkdir()
    env = {"HOME": str(home), "PATH": os.defpath, "INITLAB_SLOTS": "1"}
    service = Child([command, "serve", "--port", 0], tmp_path / "log", env=env, cwd=home)
    try:
        url = service.wait_until(lambda: re.search(r"is at (\S+)\n", service.output()))[1]
        job = "-n mlp -i nspl --epochs 1 --dataset synthetic --train-size 100 --test-size 100"
        printed = run(command, "submit", *job.split(), env=env | {"INITLAB_URL": url}, cwd=home)
        assert "Job 1: succeeded" in printed
        with httpx2.Client(base_url=url, trust_env=False, timeout=60) as http:
            page = http.get("/").raise_for_status().text
            assets = re.findall(r'(?:src|href)="((?!data:)[^"]+\.(?:js|css)[^"]*)"', page)
            assert assets
            for path in (*assets, "/docs", "/v1/jobs/1/figures/curves.svg"):
                assert http.get(path).status_code == 200, path
        assert service.stop() == 0
    finally:
        service.kill()
    assert (home / ".initlab" / "initlab.db").exists()


def test_it_installs_from_a_git_url(tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        missing("git, and a checkout")
    command = install(f"git+{ROOT.as_uri()}", tmp_path / "env") / "initlab"
    options = {"env": {"HOME": str(tmp_path)}, "cwd": tmp_path}
    run(command, "migrate", **options)
    assert run(command, "token", "create", "ada", **options).startswith("initlab_")


def test_constraints_pin_every_dependency_within_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [line.split("==") for line in lines if not line.startswith("#")]
    pinned = {canonicalize_name(name): version for name, version in pins}
    project = PROJECT["project"]
    for needed in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["test"]
    ):
        assert pinned[canonicalize_name(needed.name)] in needed.specifier, needed


def test_the_manual_names_every_setting():
    manual = (ROOT / "docs/deployment.md").read_text()
    documented = re.findall(r"^\| `INITLAB_(\w+)` \|", manual, re.MULTILINE)
    assert sorted(documented) == sorted(name.upper() for name in Settings.model_fields)
