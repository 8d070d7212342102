"""A job never runs on other data than its digest records."""

import pytest

from initlab import own_code
from initlab_shared.errors import Invalid
from initlab_shared.specs.jobs import JobRequest
from initlab_worker.training import plugins
from tests.support.own_code import write


@pytest.mark.parametrize(
    "change",
    [lambda file: file.write_text("2"), lambda file: file.unlink()],
    ids=["edit", "delete"],
)
def test_a_data_file_that_changes_after_submission_fails_the_job(tmp_path, monkeypatch, change):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INITLAB_PLUGINS", str(tmp_path / "plugins"))
    source = "def mine(model):\n    return open('gain.txt').read()"
    write(tmp_path, {"idea.py": source, "gain.txt": "1"})
    body = own_code.published({"network": "mlp", "initializer": "idea.py::mine"})
    spec = JobRequest.model_validate(body).spec()

    def run():
        with plugins.loaded(spec, tmp_path / "plugins"):
            return plugins.call("initializer", spec.initializer, None, seed=0)

    assert run().strip() == "1"
    change(tmp_path / "gain.txt")
    with pytest.raises(Invalid, match=r"gain\.txt .* since it was submitted"):
        run()
