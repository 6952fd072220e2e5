"""python -m benchmarks.speed [ROW]..."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.speed import commands, endpoint, large, profile, scoring, training, wide
from benchmarks.speed.harness import BenchmarkContext
from moodvane.utils.environment import silence_libraries
from moodvane.utils.resources import get_cpu_count

BENCHMARKS: dict[str, Callable[[BenchmarkContext], None]] = {
    "training": training.benchmark_training,
    "scoring": scoring.benchmark_scoring,
    "endpoint": endpoint.benchmark_endpoint,
    "start": commands.benchmark_cold_start,
    "distilled": scoring.benchmark_distilled,
    "ludwig": commands.benchmark_first_model,
    "study": commands.benchmark_study,
    "quality": training.benchmark_quality,
    "profile": profile.profile_operations,
    "large": large.benchmark_large_epoch,
    "architectures": wide.benchmark_architectures,
    "interfaces": wide.benchmark_interfaces,
    "stages": wide.benchmark_stages,
}
GROUPS = {
    "peers": ["training", "scoring", "endpoint", "start", "distilled", "ludwig"],
    "wide": ["architectures", "interfaces", "stages"],
}
_EXISTING_PATH = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice([*GROUPS, *BENCHMARKS]))
@click.option("--data", type=_EXISTING_PATH, help="A labelled file.  [default: the example]")
@click.option(
    "--workspace",
    type=_EXISTING_PATH,
    help="A finished workspace on that file, whose posts and models are reused.",
)
@click.option("--peers", type=Path, default=".tools/peers", help="The environment of PyTorch and Ludwig.")
@click.option("--seconds", default=2.0, show_default=True, help="How long a short measurement is repeated.")
@click.option("--size", type=int, multiple=True, help="Posts.  [default: 1,000 and ten times the file's]")
@click.option("--architecture", multiple=True, metavar="ID", help="[default: one of each kind]")
def main(
    rows: tuple[str, ...],
    data: Path | None,
    workspace: Path | None,
    peers: Path,
    seconds: float,
    size: tuple[int, ...],
    architecture: tuple[str, ...],
) -> None:
    """Measure the rows, `peers` by default, and print each as a Markdown table."""
    silence_libraries()
    print(f"{data.name if data else 'The example'}, on {get_cpu_count()} cores", flush=True)
    failed = []
    with TemporaryDirectory() as temporary_directory:
        context = BenchmarkContext(
            data, workspace, peers.absolute(), Path(temporary_directory), seconds, size, architecture
        )
        for name in (name for row in rows or ["peers"] for name in GROUPS.get(row, [row])):
            start_time = time.perf_counter()
            try:
                BENCHMARKS[name](context)
            except Exception as error:  # Continue with the other benchmarks.
                failed.append(name)
                click.echo(f"\n{name} failed. {type(error).__name__}: {error}", err=True)
            click.echo(f"\n({name} took {time.perf_counter() - start_time:.0f} s)", err=True)
    if failed:
        raise click.ClickException(f"These rows failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
