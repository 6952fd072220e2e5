import re

import pytest

from moodvane import MoodvaneError
from moodvane.settings.loading import list_studies, load_settings, parse_settings
from moodvane.training import plan
from moodvane.workspace import params_file


def resolve_by_name(**values):
    return {contender.name: contender for contender in plan.resolve_contenders(parse_settings(values))}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"trian": {}}, "trian: no such setting. Did you mean train?"),
        (
            {"preprocess": {"split": {"metod": "time"}}},
            "preprocess.split.metod: no such setting. Did you mean",
        ),
        ({"train": {"batch_size": 0}}, "train.batch_size: Input should be greater than 0 (got 0)"),
        ({"train": {"learning_rate": float("nan")}}, "train.learning_rate"),
        ({"study": "quik"}, "Did you mean quick?"),
        ({"study": ["quick"]}, "there is no study"),
        ({"contenders": ["cgwelsmt"]}, "Did you mean cgwelstm?"),
        ({"contenders": "han"}, "contenders: expected a list"),
        ({"contenders": {"../up": {"architecture": "han"}}}, "contenders.../up"),
        ({"contenders": {"han": {"train": {"epochs": 1}}}}, "contenders.han.train.epochs: no such setting"),
        ({"contenders": {"cnn": {"options": {"filters": -1}}}}, "contenders.cnn.options.filters"),
        ({"contenders": {"cnn": {"tune": True, "space": {"filter": [8]}}}}, "Did you mean filters?"),
        (
            {"contenders": {"cnn": {"tune": True, "space": {"dropout": [0.1, 2]}}}},
            "contenders.cnn.space.dropout",
        ),
    ],
)
def test_invalid_setting_error_names_key(values, message):
    with pytest.raises(MoodvaneError, match=re.escape(message)):
        resolve_by_name(**values)


@pytest.mark.parametrize("study", list_studies())
def test_every_study_resolves_with_baselines(study):
    contenders = resolve_by_name(study=study)
    assert contenders["linear"].tune
    assert "majority" in contenders


@pytest.mark.parametrize(
    ("study", "networks"),
    [("cgwelstm", 18), ("embedding-grid", 100), ("acr-sa", 10), ("char-rnn", 20), ("cnn-bilstm", 7)],
)
def test_paper_study_has_expected_contender_count(study, networks):
    contenders = resolve_by_name(study=study).values()
    assert len(contenders) == networks + 2
    assert len({contender.model_dump_json(exclude={"name"}) for contender in contenders}) == len(contenders)


def test_default_study_tunes_only_cgwelstm_and_linear():
    assert {name for name, contender in resolve_by_name().items() if contender.tune} == {"cgwelstm", "linear"}


def test_contender_mapping_merges_and_list_replaces():
    changed = resolve_by_name(study="quick", contenders={"han": None, "cgwelstm-v1": False})
    assert changed.keys() == {"cgwelstm", "cgwelstm-v2", "cgwelstm-v3", "han", "linear", "majority"}
    assert resolve_by_name(contenders=["han"]).keys() == {"han", "linear", "majority"}


def test_most_specific_setting_takes_precedence():
    contenders = {"acr-sa": None, "own": {"architecture": "acr-sa", "embed": {"dimensions": 8}}}
    assert resolve_by_name(contenders=contenders)["acr-sa"].embed.dimensions == 200
    resolved = resolve_by_name(contenders=contenders, embed={"dimensions": 50})
    assert (resolved["acr-sa"].embed.dimensions, resolved["own"].embed.dimensions) == (50, 8)


def test_explicit_value_is_excluded_from_search_space():
    assert "learning_rate" in resolve_by_name()["cgwelstm"].space
    assert "learning_rate" not in resolve_by_name(train={"learning_rate": 0.01})["cgwelstm"].space


def test_contenders_share_identical_embedding_jobs():
    assert len(plan.list_embedding_jobs(list(resolve_by_name(contenders=["cnn", "han"]).values()))) == 1
    assert len(plan.list_embedding_jobs(list(resolve_by_name(study="embedding-grid").values()))) == 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_update_preserves_comments_and_adds_required_keys(tmp_path, encoding):
    (tmp_path / "params.yaml").write_text("seed: 7  # şans\r\ntrain: {seeds: 2}\r\n", encoding=encoding)
    params_file.update_params(tmp_path, {"study": "quick"})
    settings = load_settings(tmp_path / "params.yaml")
    assert (settings.study, settings.seed, settings.train.seeds) == ("quick", 7, 2)
    assert "# şans" in (tmp_path / "params.yaml").read_text(encoding="utf-8")
    assert (
        params_file.read_params(tmp_path).keys()
        == params_file.read_params(params_file.TEMPLATE_DIRECTORY).keys()
    )


def test_invalid_update_leaves_file_unchanged(tmp_path):
    (tmp_path / "params.yaml").write_text("seed: 7\n")
    with pytest.raises(MoodvaneError, match="no study"):
        params_file.update_params(tmp_path, {"study": "none"})
    assert (tmp_path / "params.yaml").read_text() == "seed: 7\n"


@pytest.mark.parametrize("text", ["train:\n\tseeds: 2\n", "seed: 1\nseed: 2\n", "- a list\n"])
def test_invalid_yaml_error_names_file(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(MoodvaneError, match=r"params\.yaml"):
        load_settings(tmp_path / "params.yaml")
