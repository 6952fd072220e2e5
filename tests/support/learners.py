"""Learners on in-memory posts, without the preprocess stage."""

from pathlib import Path
from types import SimpleNamespace

from moodvane.settings.loading import parse_settings
from moodvane.training import plan
from moodvane.training.learners.registry import create_learner


def create_learner_for(name, posts, **options):
    """Return the learner and the contender `name`, with `posts` as the training and validation splits."""
    settings = parse_settings({"contenders": {name: {"options": options, "train": {"device": "cpu"}}}})
    (contender,) = (contender for contender in plan.resolve_contenders(settings) if contender.name == name)
    dataset = SimpleNamespace(
        train=posts, validation=posts, labels=sorted(set(posts["label"])), language="en"
    )
    return create_learner(contender, dataset, Path("unused")), contender
