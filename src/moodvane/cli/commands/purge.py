"""`moodvane purge`."""

import click

from moodvane.cli.json_option import json_option, print_json
from moodvane.errors import MoodvaneError


@click.command()
@click.argument("ids", nargs=-1)
@click.option("--offline", is_flag=True, help="Query no platform; remove only known deletions.")
@click.option("--force", is_flag=True, help="Purge even if most posts are reported as deleted.")
@click.option("--storage", is_flag=True, help="Check the cluster's collection, not the workspace's.")
@json_option
def command(ids: tuple[str, ...], offline: bool, force: bool, storage: bool, as_json: bool) -> None:
    """Remove deleted posts from the data, the outputs, DVC's cache and remotes, and storage.uri.

    Queries each platform for deleted posts; X bills these lookups. With IDS, removes those posts
    and queries no platform.
    """
    from moodvane.collection.purge import COLLECTED_DIRECTORY, count_deleted_in_user_files, purge_posts
    from moodvane.settings.loading import load_settings

    settings, check_platforms = load_settings(), not (ids or offline)
    if storage or settings.storage.uri:
        from moodvane.kubeflow.storage_purge import purge_with_storage

        removed_count = purge_with_storage(
            settings, ids, use_cluster_collection=storage, check_platforms=check_platforms, force=force
        )
    else:
        removed_count = purge_posts(
            COLLECTED_DIRECTORY, settings.collect, ids, check_platforms=check_platforms, force=force
        )
    if as_json:
        print_json({"removed_posts": removed_count})
    if not storage and (row_count := count_deleted_in_user_files(settings.scrape)):
        raise MoodvaneError(
            f"{row_count:,} rows of your own files in data/ are deleted posts. "
            "Remove them, and purge again. Their ids are under `deleted` in data/collected/.state.json."
        )
