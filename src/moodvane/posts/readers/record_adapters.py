"""Adapters for JSON exports whose structure column names alone cannot describe.

An adapter returns the records that a value contains, or None if the value is not of its format.
"""

from collections.abc import Callable
from typing import Any

from moodvane.posts.readers.column_mapping import COLUMN_ALIASES, normalize_column_name

JsonRecord = dict[str, Any]


def adapt_record(value: JsonRecord) -> list[JsonRecord] | None:
    """Return the records in `value` according to the first adapter that recognizes it, or None."""
    for signature, adapter in _ADAPTERS:
        if signature <= value.keys() and (records := adapter(value)) is not None:
            return records
    return None


def get_submitted_annotations(task: JsonRecord) -> list[JsonRecord]:
    """Return the annotations of a Label Studio task, oldest first, without skipped ones."""
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = (annotation for annotation in annotations if not annotation.get("was_cancelled"))
    return sorted(submitted, key=lambda annotation: annotation.get("updated_at") or "")


def _adapt_label_studio_task(task: JsonRecord) -> list[JsonRecord] | None:
    """Return the task's data with its choices. The task's own dates are those of the import."""
    if not isinstance(task["data"], dict):
        return None
    responses = dict[str, list[Any]]()
    for annotation in get_submitted_annotations(task):
        for result in annotation.get("result") or []:
            if choices := result.get("value", {}).get("choices"):
                responses.setdefault(result.get("from_name", "label"), []).extend(choices)
    return [_add_responses({"id": task.get("id")} | task["data"], responses)]


def _adapt_argilla_record(record: JsonRecord) -> list[JsonRecord] | None:
    """Return the record's fields with the annotators' responses. Suggestions are a model's output."""
    if not isinstance(record["fields"], dict) or not isinstance(record["responses"], dict):
        return None
    responses = {
        question: [response["value"] for response in items if response.get("status") in (None, "submitted")]
        for question, items in record["responses"].items()
    }
    fields = {"id": record.get("id"), "metadata": record.get("metadata")} | record["fields"]
    return [_add_responses(fields, responses)]


def _add_responses(record: JsonRecord, responses: dict[str, list[Any]]) -> JsonRecord:
    """Add a field per question. The label is the answer to the only one, or to the one named like a label."""
    questions = [name for name in responses if normalize_column_name(name) in COLUMN_ALIASES["label"]]
    if len(questions := questions or list(responses)) != 1:
        return record | responses
    return record | responses | {"label": responses[questions[0]]}


def _adapt_prodigy_task(task: JsonRecord) -> list[JsonRecord]:
    """Keep the label only if it was accepted, and drop `_timestamp`, the time of the annotation."""
    label = task.get("accept", task.get("label")) if task["answer"] == "accept" else None
    fields = {key: item for key, item in task.items() if key not in ("answer", "_timestamp")}
    return [fields | {"label": label}]


def _adapt_youtube_thread(thread: JsonRecord) -> list[JsonRecord] | None:
    if not isinstance(snippet := thread["snippet"], dict) or "topLevelComment" not in snippet:
        return None
    comment = {"id": thread.get("id")} | snippet["topLevelComment"]
    return [comment, *(thread.get("replies") or {}).get("comments", [])]


def _adapt_reddit_thread(comment: JsonRecord) -> list[JsonRecord] | None:
    if not isinstance(comment["replies"], dict):
        return None
    return [comment | {"replies": None}, comment["replies"]]


def _adapt_x_page(page: JsonRecord) -> list[JsonRecord] | None:
    """Expand each post's references from `includes`, which holds the full text of retweeted posts."""
    if not isinstance(page["includes"], dict) or "tweets" not in page["includes"]:
        return None
    tweets_by_id = {tweet["id"]: tweet for tweet in page["includes"]["tweets"]}

    def expand_references(tweet: JsonRecord) -> JsonRecord:
        references = tweet.get("referenced_tweets") or []
        expanded = [tweets_by_id.get(reference["id"], {}) | reference for reference in references]
        return tweet | {"referenced_tweets": expanded} if expanded else tweet

    tweets = page["data"]
    expanded = list(map(expand_references, tweets)) if isinstance(tweets, list) else expand_references(tweets)
    return [{key: item for key, item in page.items() if key != "includes"} | {"data": expanded}]


_ADAPTERS: list[tuple[set[str], Callable[[JsonRecord], list[JsonRecord] | None]]] = [
    ({"data", "annotations"}, _adapt_label_studio_task),
    ({"data", "completions"}, _adapt_label_studio_task),
    ({"fields", "responses"}, _adapt_argilla_record),
    ({"answer", "_task_hash"}, _adapt_prodigy_task),
    ({"snippet"}, _adapt_youtube_thread),
    ({"extractor", "comments"}, lambda yt_dlp_info: yt_dlp_info["comments"]),
    ({"subreddit", "replies"}, _adapt_reddit_thread),
    ({"data", "includes"}, _adapt_x_page),
]
