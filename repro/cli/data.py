"""``repro data``: see, fetch and prepare the paper's datasets."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from repro.datasets.cnn import NETWORKS
from repro.datasets.progress import Report

if TYPE_CHECKING:
    from repro.datasets.sources.catalogue import Source

_data_option = click.option(
    "--data",
    "given_folder",
    type=click.Path(file_okay=False),
    metavar="FOLDER",
    help="The data folder.  [default: $REPRO_DATA, else your cache folder]",
)


@click.group()
def data() -> None:
    """See, fetch and prepare the paper's datasets."""


@data.command("list")
@_data_option
def list_datasets(given_folder: str | None) -> None:
    """Show each dataset, its terms, whether it is present and how to get it."""
    from repro.datasets.dataset import data_folder
    from repro.datasets.sources.catalogue import SOURCES

    folder = data_folder(given_folder)
    click.echo(f"Data folder: {folder}")
    for source in SOURCES.values():
        state, commands = _state(source, folder)
        click.echo(f"\n{source.name:<12} {source.title}: {state}\n{'':<12} Terms: {source.terms}")
        if commands:
            click.echo(f"{'':<12} To get it: {' && '.join(commands)}")
    click.echo("\nThe UCI sets and the digits are built in.")


def _state(source: "Source", folder: Path) -> tuple[str, list[str]]:
    """How much of the dataset is there, and the commands that get the rest."""
    fetched = source.is_fetched(folder)
    commands = [] if fetched else [source.command("fetch", folder)]
    if not source.indexed:
        return "present" if fetched else "missing", commands
    networks = [name for name in NETWORKS if _features_file(source, folder, name).is_file()]
    if "vgg16" in networks:
        return f"present, with {' and '.join(networks)} features", []
    commands.append(source.command("features", folder))
    if networks:
        return f"present as a stand-in, with {networks[0]} features but not vgg16's", commands
    return "images only" if fetched else "missing", commands


def _features_file(source: "Source", folder: Path, network: str) -> Path:
    return folder / source.name / f"{network}.npz"


@data.command()
@click.argument("names", nargs=-1, metavar="NAME...")
@click.option("--all", "everything", is_flag=True, help="All that need no credentials.")
@click.option(
    "--from",
    "copies",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="An archive or folder that you already have. Repeat it for a copy in several parts.",
)
@_data_option
def fetch(
    names: tuple[str, ...], everything: bool, copies: tuple[Path, ...], given_folder: str | None
) -> None:
    """Download, verify and unpack datasets, or take one from your own copy.

    `repro data list` gives the names and each dataset's terms.
    """
    from repro.datasets.dataset import data_folder

    sources = _chosen(names, everything)
    if copies and len(sources) > 1:
        raise click.UsageError("--from takes the copy of one dataset: give one NAME")
    folder = data_folder(given_folder)
    failed = []
    for source in sources:
        try:
            _fetch_one(source, folder, copies)
        except (ValueError, OSError) as error:
            if len(sources) == 1:
                raise
            click.echo(f"{source.name}: {error}", err=True)
            failed.append(source.name)
    if failed:
        raise click.ClickException(f"could not fetch {', '.join(failed)}")


def _chosen(names: tuple[str, ...], everything: bool) -> list["Source"]:
    from repro.datasets.sources.catalogue import SOURCES, lookup

    known = ", ".join(SOURCES)
    if bool(names) == everything:
        raise click.UsageError(f"give either --all or some of these names: {known}")
    if everything:
        return [source for source in SOURCES.values() if source.downloads]
    sources = []
    for name in names:
        if (source := lookup(name)) is None:
            raise click.UsageError(f"there is no dataset {name!r} to fetch; choose from {known}")
        sources.append(source)
    return sources


def _fetch_one(source: "Source", folder: Path, copies: tuple[Path, ...]) -> None:
    from repro.datasets.sources.fetch import fetch

    place = source.place(folder)
    with _progress() as report:
        is_new = fetch(source, folder, copies, report)
    if not is_new:
        click.echo(f"{source.name}: already in {place} (delete that folder to fetch it again)")
        return
    click.echo(f"{source.name}: now in {place}. Terms: {source.terms}.")
    for command in _state(source, folder)[1]:
        click.echo(f"Next: {command}")


@data.command()
@click.argument("name", metavar="NAME_OR_FOLDER")
@click.option(
    "--network",
    type=click.Choice(list(NETWORKS)),
    default="vgg16",
    show_default=True,
    help="VGG16's second fully connected layer, as in the paper, or ResNet-50's pooled output.",
)
@click.option(
    "--weights",
    type=click.Path(exists=True, path_type=Path),
    help="A file or folder with the network's weights.  [default: from Hugging Face]",
)
@click.option("--crop", is_flag=True, help="Crop cars or birds to the dataset's own boxes.")
@click.option("--device", default="cpu", show_default=True, help="A PyTorch device, such as cuda.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .npz file.  [default: in the dataset's folder, or ./FOLDER-NETWORK.npz]",
)
@_data_option
def features(
    name: str,
    network: str,
    weights: Path | None,
    crop: bool,
    device: str,
    output: Path | None,
    given_folder: str | None,
) -> None:
    """Extract image features of a fetched dataset, or of a folder with a subfolder per class.

    A run that was stopped carries on where it was.
    """
    from repro.core.images.files import labelled_images
    from repro.datasets.cnn.extract import extract
    from repro.datasets.dataset import data_folder
    from repro.datasets.sources.catalogue import lookup

    if output and output.suffix.lower() != ".npz":
        raise click.UsageError(f"the features go into an .npz file, and {output} is not one")
    folder, source = data_folder(given_folder), lookup(name)
    is_folder = Path(name).is_dir()
    if source and ((folder / source.name).is_dir() or not is_folder):
        usual = _features_file(source, folder, network)
        if usual.is_file() and not (weights or output or crop):
            again = " (delete it to extract again)" if source.is_fetched(folder) else ""
            click.echo(f"{source.name}: {usual} is there already{again}")
            return
        images, output = source.images(folder), output or usual
    elif is_folder:
        images = labelled_images(Path(name))
        output = output or Path(f"{Path(name).resolve().name}-{network}.npz")
    else:
        raise click.UsageError(f"{name!r} is neither a folder nor a dataset of `repro data list`")
    with _progress() as report:
        is_new = extract(images, output, network, weights, device, report, crop)
    size = f"{len(images.files):,} images, {len(images.class_names)} classes"
    click.echo(f"Wrote {output} ({size})" if is_new else f"{output} is up to date ({size})")


@contextmanager
def _progress() -> Iterator[Report]:
    """A bar on a terminal; elsewhere, one line as each step starts."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        current = None

        def report(task: str, done: int, total: int | None) -> None:
            nonlocal current
            if task != current:
                current = task
                for finished in bars.task_ids:
                    bars.remove_task(finished)
                bars.add_task(escape(task), total=total)
                if bars.disable:
                    click.echo(task, err=True)
            bars.update(bars.task_ids[0], completed=done, total=total)

        yield report
