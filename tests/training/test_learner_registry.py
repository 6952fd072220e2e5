"""Discovery of learner classes."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from moodvane.cli import main
from moodvane.errors import SettingsError
from moodvane.training.learners.registry import get_model_spec
from moodvane.workspace.stage_dependencies import list_stage_files
from tests.support.bundles import generate_posts, preprocess_posts

NEW_KIND = '''
from moodvane.architectures import architecture
from moodvane.settings.base import Section
from moodvane.training.learners.base import parse_learner_options
from moodvane.training.learners.linear import NgramLearner
from moodvane.training.learners.registry import register_learner


@architecture("naive-bayes", kind="bayes")
def build_naive_bayes():
    """Multinomial naive Bayes."""
    from sklearn.naive_bayes import MultinomialNB

    class SeededNaiveBayes(MultinomialNB):
        def set_params(self, random_state): ...

    return SeededNaiveBayes()


class BayesOptions(Section):
    smoothing: float = 1.0


@register_learner
class BayesLearner(NgramLearner):
    kind = "bayes"
    options_schema = BayesOptions
    search_space = {"smoothing": [0.1, 1.0]}

    @classmethod
    def from_context(cls, contender, context):
        return cls(contender, context, context.train)

    def _fit_estimator(self, estimator, contender):
        estimator.alpha = parse_learner_options(BayesOptions, contender).smoothing
        estimator.fit(self.train_features, self.train.targets)
        return estimator.feature_log_prob_.T, estimator.class_log_prior_
'''
TRAINING_SCRIPT = """
import sys
from pathlib import Path

import moodvane
from moodvane.settings.loading import parse_settings
from moodvane.training import learners, plan

learners.__path__.append("extra_learners")
settings = parse_settings({"contenders": {"naive-bayes": {"tune": True}}, "study": "strongest"})
contenders = {contender.name: contender for contender in plan.resolve_contenders(settings)}
assert "naive-bayes" in contenders["ensemble"].base_models
assert not {"tensorflow", "keras", "sklearn", "onnx", "mlflow"} & sys.modules.keys()

from moodvane.stages.train import train
from moodvane.stages.tune import tune

inputs = Path(sys.argv[1]), Path("unused"), Path("search")
tune(*inputs, contenders["naive-bayes"], settings.tracking)
result = train(*inputs, Path("result"), contenders["naive-bayes"], settings.tracking)
print(result.status, result.tuned, moodvane.load("result/bundles/0").predict(["it is great"])[0].label)
"""


def test_one_new_file_adds_kind_and_planning_imports_no_training_library(tmp_path):
    (tmp_path / "extra_learners").mkdir()
    (tmp_path / "extra_learners/bayes.py").write_text(NEW_KIND)
    dataset_directory, _ = preprocess_posts(generate_posts(300), tmp_path)
    command = [sys.executable, "-c", TRAINING_SCRIPT, dataset_directory]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split()[-3:] == ["ok", "2", "positive"]


def test_options_combine_learner_and_builder_declarations():
    spec = get_model_spec("linear")
    assert spec.default_options == {"c": 0.3, "max_characters": 30_000_000}
    assert "options.max_characters: 30000000" in CliRunner().invoke(main, ["architectures", "linear"]).output
    with pytest.raises(SettingsError, match=r"options\.max_character.*max_characters"):
        spec.validate_options({"max_character": 1})


@pytest.mark.parametrize("stage", ["tune", "train"])
def test_stage_depends_on_discovered_learners_and_their_imports(stage):
    names = {file.name for file in list_stage_files(stage)}
    assert {"linear.py", "keras_trainer.py", "teacher.py", "keras_onnx.py"} <= names


def test_embed_stage_depends_on_learner_declarations_but_not_on_training_code():
    names = {file.name for file in list_stage_files("embed")}
    assert "neural.py" in names
    assert "keras_trainer.py" not in names
