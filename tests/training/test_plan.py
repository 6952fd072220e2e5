import pytest

from moodvane.errors import SettingsError
from moodvane.settings.loading import list_studies, parse_settings
from moodvane.training import plan


def resolve_study(study="strongest", **params):
    return {
        contender.name: contender
        for contender in plan.resolve_contenders(parse_settings({"study": study, **params}))
    }


def test_ensemble_and_student_train_in_later_phases():
    contenders = resolve_study()
    *_, second, third = plan.group_by_phase(list(contenders.values()))
    assert (second, third) == ([contenders["ensemble"]], [contenders["distilled"]])
    assert contenders["ensemble"].base_models == ("encoder", "cgwelstm", "linear")
    assert contenders["distilled"].base_models == ("encoder", "cgwelstm", "linear", "ensemble")
    assert resolve_study(contenders={"distilled": {"options": {"teacher": "linear"}}})[
        "distilled"
    ].base_models == ("linear",)


def test_only_encoder_studies_require_downloads():
    studies = {study for study in list_studies() if {"encoder", "distilled"} & resolve_study(study).keys()}
    assert studies == {"default", "market", "strongest"}


def test_global_learning_rate_does_not_override_encoder_default():
    contenders = resolve_study(
        train={"learning_rate": 0.01, "seeds": 2}, contenders={"encoder": {"tune": True}}
    )
    assert contenders["cgwelstm"].train.learning_rate == 0.01
    assert (contenders["encoder"].train.learning_rate, contenders["encoder"].train.seeds) == (1e-4, 2)
    assert contenders["encoder"].space["learning_rate"].high < 1e-3


@pytest.mark.parametrize(
    ("contenders", "message"),
    [
        ({"distilled": {"options": {"teacher": "encodr"}}}, "Did you mean encoder"),
        ({"ensemble": {"options": {"members": ["linear", "distilled"]}}}, "'distilled' is not among"),
        ({"distilled": {"tune": True}}, "after all searches have ended"),
    ],
)
def test_invalid_later_phase_contender_is_rejected(contenders, message):
    with pytest.raises(SettingsError, match=message):
        resolve_study(contenders=contenders)
