"""Commands that queue work and, unless told not to, wait for its result."""

import re
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import IO, Any, TypeVar

import click

from initlab import references, requests
from initlab.aliases import Json
from initlab.cli import following
from initlab.cli.common import connect, given, json_option, split_pair
from initlab.cli.following import WaitOptions
from initlab.references import COLLECTIONS

F = TypeVar("F", bound=Callable[..., Any])

_timeout = click.option(
    "--timeout", type=click.FloatRange(0), help="Stop waiting after this many seconds."
)
_dry_run = click.option(
    "--dry-run", is_flag=True, help="Queue nothing: say what would run, and for how long."
)
_initializer = click.option(
    "-i", "--initializer", multiple=True, help="A name, or NAME:OPTION=VALUE,... Repeat for arms."
)
_seeds = click.option("--seeds", help="A count, a list such as 3,4,5, or auto: until a verdict.")


def _waiting_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --wait, --timeout and --json, which the command receives together as `waiting`."""

    @click.option("--wait/--no-wait", default=True, help="--no-wait prints only the id.")
    @_timeout
    @json_option
    @wraps(command)
    def wrapper(wait: bool, timeout: float | None, as_json: bool, **others: Any) -> None:
        command(waiting=WaitOptions(wait, timeout, as_json), **others)

    return wrapper


def _request_options(command: F) -> F:
    for option in (
        click.option("--force", is_flag=True, help="Run again even if a result could be reused."),
        click.option("--priority", type=int, help="From -100 to 100; higher runs first."),
        click.option("--tag", "tags", multiple=True, help="Repeat for several."),
        click.option("--name", help="Your name for it."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@click.option("-n", "--network", multiple=True, help="A name, or NAME:OPTION=VALUE,...")
@_initializer
@_seeds
@click.option(
    "--max-seeds", type=int, help="With --seeds auto: the most an arm gets. By default 40."
)
@click.option("--seed", type=int, help="One seed.")
@click.option("--epochs", type=int)
@click.option("--lr", help="A learning rate, or a list such as 0.01,0.1.")
@click.option("--batch-size", type=int)
@click.option("--preset", help="The recipe that the other values come from.")
@click.option("--dataset", help="cifar10 or synthetic.")
@click.option("--train-size", type=int)
@click.option("--test-size", type=int)
@click.option("--device", help="auto, cpu or gpu.")
@click.option("--precision", help="auto, fp32 or bf16.")
@click.option(
    "--deterministic", is_flag=True, help="Repeat the same curve bit for bit on the same hardware."
)
@click.option("--baseline", help="The label of the arm to compare with.")
@click.option("--metric", help="What the verdicts are about. By default averaged_test_accuracy.")
@click.option("--margin", type=float, help="Arms within this are equivalent; 0.01 is a point.")
@click.option("--set", "others", multiple=True, metavar="PATH=VALUE", help="Any other field.")
@_request_options
@_dry_run
@_waiting_options
def submit(
    file: IO[bytes] | None,
    others: tuple[str, ...],
    dry_run: bool,
    waiting: WaitOptions,
    **flags: Any,
) -> None:
    """Run a job, an experiment or an analysis, and print its result.

    FILE is one request in YAML or JSON, or - for standard input. Flags override its values.
    Several networks, initializers, rates or seeds make an experiment, of six seeds by default.

    \b
      initlab submit -n resnet32 -i he_normal -i nspl:alpha=2 --epochs 1
      initlab submit -n resnet20 -i he_normal -i orthogonal --epochs 1 --seeds auto
      initlab submit study.yaml --seeds 3 --set recipe.weight_decay=1e-4
    """
    request = requests.parse_request(file, _name_of(file)) if file else {}
    overrides = _values(flags) | {
        path: requests.parse_value(text, f"--set {path}") for path, text in map(split_pair, others)
    }
    if not request and not overrides:
        raise click.UsageError("Give a FILE, or at least --network and --initializer.")
    kind, body = requests.compose(request, overrides)
    if dry_run:
        path = COLLECTIONS["experiment"]
        following.plan(connect(), path, requests.as_grid(kind, body), waiting.as_json)
    else:
        following.queue(connect(), kind, COLLECTIONS[kind], body, waiting)


@click.command()
@click.argument("source")
@click.option("--file", help="The safetensors file in a Hugging Face repository.")
@click.option("--revision", help="A branch, tag or commit of that repository.")
@click.option("--bins", type=int, help="Bins of the log-log histogram.")
@_request_options
@_waiting_options
def analyze(
    source: str, file: str | None, revision: str | None, waiting: WaitOptions, **flags: Any
) -> None:
    """Describe trained weights, and test them for a power law.

    SOURCE is a job's id, a .safetensors file, a Hugging Face repository such as
    timm/resnet18.tv_in1k, or a torchvision model such as alexnet.
    """
    connection = connect()
    where: Json = {"hub" if "/" in source or file or revision else "torchvision": source}
    if source.isdecimal():
        where = {"job": int(source)}
    elif source.endswith(".safetensors") or Path(source).is_file():
        where = {"upload": connection.upload(Path(source))}
    body = {"source": where | given({"file": file, "revision": revision})} | given(flags)
    following.queue(connection, "analysis", COLLECTIONS["analysis"], body, waiting)


@click.command()
@click.argument("id")
@_timeout
@json_option
def watch(id: str, timeout: float | None, as_json: bool) -> None:
    """Wait for work to end, and print its result."""
    connection = connect()
    reference = references.find(connection, id)
    following.finish(connection, reference, WaitOptions(True, timeout, as_json))


@click.command()
@click.argument("experiment")
@_seeds
@_initializer
@_dry_run
@_waiting_options
def extend(experiment: str, dry_run: bool, waiting: WaitOptions, **flags: Any) -> None:
    """Add seeds or arms to an experiment."""
    additions = requests.extension(_values(flags))
    path = f"{references.experiment(experiment).path}/extend"
    if dry_run:
        following.plan(connect(), path, additions, waiting.as_json)
    else:
        following.queue(connect(), "experiment", path, additions, waiting)


@click.command()
@click.argument("id")
@_waiting_options
def retry(id: str, waiting: WaitOptions) -> None:
    """Run again what failed or was cancelled."""
    connection = connect()
    reference = references.find(connection, id)
    following.queue(connection, reference.kind, f"{reference.path}/retry", None, waiting)


def _name_of(file: IO[bytes]) -> str:
    return "Standard input" if file is sys.stdin.buffer else file.name


def _values(flags: Json) -> Json:
    values = given(flags)
    for name in values.keys() & {"network", "initializer"}:
        choices = [_with_options(text, f"--{name}") for text in values[name]]
        values[name] = choices if len(choices) > 1 else choices[0]
    for name in values.keys() & {"seeds", "lr"}:
        several = "," in values[name] and "[" not in values[name]
        text = f"[{values[name]}]" if several else values[name]
        values[name] = requests.parse_value(text, f"--{name}")
    return values


def _with_options(text: str, flag: str) -> Any:
    """`nspl:alpha=2,layers=conv`, or `nspl(alpha=2, layers=conv)` as arms are labelled."""
    if not (match := re.fullmatch(r"([^:(]+)(?::(.*)|\((.*)\))", text.strip())):
        return text
    options = re.sub(r"(^|,)(\s*\w+)\s*=", r"\1\2: ", match[2] or match[3] or "")
    return {"name": match[1].strip()} | requests.parse_value(f"{{{options}}}", flag)
