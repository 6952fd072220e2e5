"""The scrape, annotate, validate and preprocess components."""

from kfp.dsl import Dataset, Input, Output

from components import component


@component
def scrape(params: str, data: str, scraped: Output[Dataset]) -> None:
    """Pull the data revision, collect new posts from the live sources, and read all posts."""
    from moodvane.collection.collect import collect_posts
    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.remote_data import pull_data, resolve_revision, sync_directory
    from moodvane.kubeflow.run_storage import create_run, open_run_storage
    from moodvane.kubeflow.storage_purge import drop_deleted_posts
    from moodvane.posts.readers.file_discovery import COLLECTED_SUBDIRECTORY
    from moodvane.stages.scrape import scrape
    from moodvane.utils.atomic_io import hash_files

    with enter_workspace(params) as settings:
        revision = resolve_revision(data, settings.storage)
        data_directory = pull_data(revision, settings.storage)
        collection_uri = settings.storage.get_uri(COLLECTED_SUBDIRECTORY)
        with sync_directory(collection_uri, data_directory / COLLECTED_SUBDIRECTORY) as collection_directory:
            collect_posts(collection_directory, settings.collect)
        drop_deleted_posts(data_directory)
        with open_run_storage(create_run(data_directory, settings.storage)) as storage:
            scrape(data_directory, storage.add_output(scraped), settings.scrape)
        scraped.metadata.update(dvc_revision=revision, snapshot=hash_files(data_directory))


@component
def annotate(params: str, scraped: Input[Dataset], annotated: Output[Dataset]) -> None:
    """Resolve the label of each post."""
    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.annotate import annotate

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(scraped)) as storage:
        annotate(
            storage.fetch_input(scraped), storage.add_output(annotated), settings.annotate, settings.language
        )


@component
def validate(
    params: str, annotated: Input[Dataset], validated: Output[Dataset], docs: Output[Dataset]
) -> None:
    """Validate the labelled posts, and write the data docs."""
    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.validate import validate

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(annotated)) as storage:
        validate(
            storage.fetch_input(annotated),
            storage.add_output(validated),
            storage.add_output(docs),
            settings.validate_,
            settings.language,
        )


@component
def preprocess(
    params: str, validated: Input[Dataset], prepared: Output[Dataset], held_out: Output[Dataset]
) -> None:
    """Split and tokenize the posts. `held_out` is the test split."""
    from moodvane.kubeflow.pod import enter_workspace
    from moodvane.kubeflow.run_storage import get_run_uri, open_run_storage
    from moodvane.stages.preprocess import preprocess
    from moodvane.training import plan

    with enter_workspace(params) as settings, open_run_storage(get_run_uri(validated)) as storage:
        recipes = plan.list_recipes(plan.resolve_contenders(settings))
        preprocess(
            storage.fetch_input(validated),
            storage.add_output(prepared),
            storage.add_output(held_out),
            settings.preprocess,
            recipes,
        )
