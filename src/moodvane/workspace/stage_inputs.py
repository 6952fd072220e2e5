"""The files that `params.yaml` names, and that `dvc.yaml` therefore cannot list as dependencies."""

from pathlib import Path

from moodvane import paths
from moodvane.settings.schema import Settings
from moodvane.training import plan


def list_stage_inputs(settings: Settings) -> dict[str, list[Path]]:
    """Map each stage to the files and directories that it reads according to `settings`."""
    contenders = plan.resolve_contenders(settings)
    vector_files = [Path(job.embed.file) for job in plan.list_embedding_jobs(contenders) if job.embed.file]
    option_files = [path for contender in contenders for path in plan.list_referenced_files(contender)]
    annotate = settings.annotate
    return {
        "annotate": [Path(annotate.model).expanduser()]
        if annotate.labeller == "model" and annotate.model
        else [],
        "embed": _exclude_networks_directory(vector_files),
        "tune": _exclude_networks_directory(option_files),
        "train": _exclude_networks_directory(option_files),
    }


def _exclude_networks_directory(inputs: list[Path]) -> list[Path]:
    """Drop duplicates, and the paths in `networks/`, which is a dependency of these stages already."""
    directory = paths.NETWORKS_DIRECTORY.resolve()
    return sorted({path for path in inputs if not path.resolve().is_relative_to(directory)})
