"""The nine stages as a Kubeflow pipeline, followed by deployment of the champion."""

from pathlib import Path
from typing import Any

from kfp import dsl

from components.contenders import embed, train, train_wave, tune
from components.data import annotate, preprocess, scrape, validate
from components.release import deploy, evaluate, register
from moodvane import paths
from moodvane.errors import MoodvaneError, SettingsError
from moodvane.kubeflow.pod import enter_workspace
from moodvane.kubeflow.pod_plan import FanOut, is_gpu_contender, plan_fan_outs
from moodvane.settings.schema import Settings
from moodvane.training import plan
from moodvane.utils.environment import SINGLE_THREAD_ENVIRONMENT
from pipelines.tasks import SOURCE_KEYS, build_pod_params, configure_task


def build_pipeline(settings: Settings) -> Any:
    """Build the pipeline for `settings`. Its parameter `data` is DVC's hash of the data, or `latest`."""
    if settings.kubeflow.gpu.enabled and settings.train.device != "cpu":
        # A GPU pod that finds no GPU must fail, not fall back to days of CPU training.
        settings = settings.model_copy(update={"train": settings.train.model_copy(update={"device": "gpu"})})
    params, contenders = build_pod_params(settings), plan.resolve_contenders(settings)
    _check_files_available_in_pods(params)
    first_phase, *later_phases = plan.group_by_phase(contenders)

    def add_task(component: Any, **inputs: Any) -> dsl.PipelineTask:
        return configure_task(component(params=params, **inputs), settings)

    def add_training_task(
        component: Any, use_gpu: bool, contender_count: int, **inputs: Any
    ) -> dsl.PipelineTask:
        task = component(params=params, **inputs)
        return _set_single_threaded(
            configure_task(task, settings, use_gpu=use_gpu, contender_count=contender_count)
        )

    def add_fan_out(fan_out: FanOut, **inputs: Any) -> Any:
        if not any(contender.embed for pod in fan_out.pods for contender in pod):
            inputs.pop("tables", None)  # It need not wait for the embed task.
        names = [",".join(contender.name for contender in pod) for pod in fan_out.pods]
        with dsl.ParallelFor(names, parallelism=settings.kubeflow.parallelism) as name:
            if fan_out.is_tuned:
                inputs["tuned"] = add_training_task(tune, fan_out.use_gpu, 1, name=name, **inputs).output
            return add_training_task(
                train, fan_out.use_gpu, max(map(len, fan_out.pods)), name=name, **inputs
            ).output

    @dsl.pipeline(name="moodvane-training", description="Train, evaluate, register and deploy a model.")
    def define_pipeline(data: str):  # type: ignore[no-untyped-def]  # noqa: ANN202
        scrape_task = configure_task(scrape(params=params, data=data), settings, secret_keys=SOURCE_KEYS)
        annotate_task = add_task(annotate, scraped=scrape_task.output)
        validate_task = add_task(validate, annotated=annotate_task.output)
        splits = add_task(preprocess, validated=validate_task.outputs["validated"]).outputs
        prepared = splits["prepared"]
        embeddings = (
            {"tables": _set_single_threaded(add_task(embed, prepared=prepared)).output}
            if plan.list_embedding_jobs(contenders)
            else {}
        )
        fan_out_outputs = {
            _get_input_name(fan_out): add_fan_out(fan_out, prepared=prepared, **embeddings)
            for fan_out in plan_fan_outs(first_phase, settings.kubeflow)
        }
        phase_outputs: dict[str, Any] = {}
        for phase_contenders in later_phases:
            use_gpu = any(is_gpu_contender(contender, settings.kubeflow) for contender in phase_contenders)
            train_task = add_training_task(
                train_wave,
                use_gpu,
                len(phase_contenders),
                wave=phase_contenders[0].phase,
                prepared=prepared,
                **(embeddings if plan.list_embedding_jobs(phase_contenders) else {}),
                **_collect_outputs(fan_out_outputs),
                **phase_outputs,
            )
            # A component has fixed inputs, so each phase after the first forwards the `students` it received.
            input_name = "ensembles" if phase_contenders[0].phase == 1 else "students"
            phase_outputs[input_name] = train_task.outputs["trained"]
        evaluate_task = add_task(evaluate, **splits, **_collect_outputs(fan_out_outputs), **phase_outputs)
        register_task = add_task(
            register,
            reports=evaluate_task.outputs["reports"],
            **splits,
            **_collect_outputs(fan_out_outputs),
            **phase_outputs,
        )
        if settings.deploy.image:
            deploy_task = deploy(params=params, decision=register_task.outputs["decision"])
            configure_task(deploy_task, settings, secret_keys=["KSERVE_TOKEN"])

    return define_pipeline


def _get_input_name(fan_out: FanOut) -> str:
    """Return the component input that receives a fan-out's models. kfp cannot concatenate artifact lists."""
    return ("tuned_" if fan_out.is_tuned else "") + ("networks" if fan_out.use_gpu else "baselines")


def _collect_outputs(outputs: dict[str, Any]) -> dict[str, dsl.Collected]:
    """Collect fan-out outputs into lists. The compiler consumes a `Collected`, so each task needs its own."""
    return {name: dsl.Collected(output) for name, output in outputs.items()}


def _set_single_threaded(task: dsl.PipelineTask) -> dsl.PipelineTask:
    """Run `task` single-threaded, so that floating-point sums, and the model, match a local run."""
    for name, value in SINGLE_THREAD_ENVIRONMENT.items():
        task.set_env_variable(name, value)
    return task


def _check_files_available_in_pods(params: str) -> None:
    """Resolve the settings as a pod does, so that a missing file is reported before any pod starts."""
    hint = f"Pods can read only the workspace files in {paths.NETWORKS_DIRECTORY}/, which are in the image."
    with enter_workspace(params) as settings:
        try:
            contenders = plan.resolve_contenders(settings)
        except MoodvaneError as error:
            raise SettingsError(f"{error}\n{hint}") from error
        for file in filter(None, (job.embed.file for job in plan.list_embedding_jobs(contenders))):
            if not (Path(file).is_absolute() or Path(file).exists()):
                raise SettingsError(f"embed.file {file!r} is not available in pods. {hint}")
