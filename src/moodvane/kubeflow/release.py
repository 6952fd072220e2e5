"""The last step of a training run: making the endpoint serve the registry's champion."""

import logging

from moodvane.deployment.rollout import deploy_bundle, has_canary
from moodvane.registry.gate import Decision
from moodvane.registry.model_registry import fetch_bundle
from moodvane.settings.schema import Settings

logger = logging.getLogger(__name__)


def deploy_champion(decision: Decision | None, settings: Settings) -> str | None:
    """Deploy the champion after `decision`, and return the endpoint's URL, or None if nothing is deployed.

    `decision.promoted` is not the condition: it is false when a retried pod finds its own promotion, and
    after an earlier run failed to deploy. Deploying the running version changes nothing.
    """
    if decision and decision.champion is None:
        logger.info("This run has no champion to deploy, so the endpoint is unchanged.")
        return None
    if decision and decision.champion != decision.version and has_canary(settings):
        logger.info("The gate kept the champion, so the canary rollout in progress continues.")
        return None
    return deploy_bundle(
        fetch_bundle(f"models:/{settings.register_.name}@champion", settings.tracking), settings
    )
