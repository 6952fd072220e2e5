import pytest

from moodvane.workspace import stage_dependencies


def list_dependency_names(stage):
    return {file.name for file in stage_dependencies.list_stage_files(stage)}


@pytest.mark.parametrize(
    ("stage", "file_name"),
    [
        ("scrape", "quick.yaml"),
        ("preprocess", "lexer.py"),
        ("train", "pretrained.py"),
        ("tune", "cgwelstm.py"),
        ("train", "attention.py"),
        ("evaluate", "report.css"),
        ("register", "gate.py"),
    ],
)
def test_stage_depends_on_static_imports_dynamic_imports_and_data_files(stage, file_name):
    assert file_name in list_dependency_names(stage)


@pytest.mark.parametrize("stage", ["scrape", "annotate", "validate"])
def test_stage_before_preprocess_does_not_depend_on_tokenization(stage):
    assert "lexer.py" not in list_dependency_names(stage)


@pytest.mark.parametrize("stage", stage_dependencies.STAGES)
def test_stage_dependencies_exist(stage):
    assert all(file.is_file() for file in stage_dependencies.list_stage_files(stage))
