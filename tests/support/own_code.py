"""Users' files, written into a test's folder."""

from textwrap import dedent

IDEA = """
from torch import nn

def mine(model, gain: float = 1.0):
    for weight in model.parameters():
        if weight.dim() > 1:
            nn.init.orthogonal_(weight, gain)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text).lstrip("\n"))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
