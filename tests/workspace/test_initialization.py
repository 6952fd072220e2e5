import shutil
import tarfile
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from moodvane.cli import main
from moodvane.settings.loading import list_studies, load_settings, parse_settings, read_yaml
from moodvane.training.plan import resolve_contenders
from moodvane.workspace import dvc_repository, initialization, params_file, stage_dependencies
from tests.support.bundles import generate_posts

CHECKOUT = Path(__file__).parents[2]


def invoke_cli(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_init_copies_and_pins_data_file(in_tmp, kind):
    getattr(generate_posts(50), f"write_{kind}")(f"posts.{kind}")
    assert invoke_cli("init", "my space", "--data", f"posts.{kind}", "--study", "quick").exit_code == 0
    root = in_tmp / "my space"
    assert (root / "data" / f"posts.{kind}").read_bytes() == Path(f"posts.{kind}").read_bytes()
    assert read_yaml(root / "data.dvc")["outs"][0]["nfiles"] == 1
    settings = load_settings(root / "params.yaml")
    assert (settings.study, settings.language) == ("quick", "en")
    assert str(stage_dependencies.PACKAGE_DIRECTORY) not in (root / "dvc.yaml").read_text()


def test_init_detects_turkish(in_tmp):
    texts = ["bu hisse çok iyi değil", "bugün yine düşüş var", "bence harika bir gün"]
    pl.DataFrame({"metin": texts, "etiket": ["olumsuz", "olumsuz", "olumlu"]}).write_csv("posts.csv")
    invoke_cli("init", "space", "--data", "posts.csv")
    assert load_settings(in_tmp / "space/params.yaml").language == "tr"


def test_init_rejects_ambiguous_labels_without_side_effects(in_tmp):
    Path("posts.csv").write_text("text,label\nup,1\ndown,0\nflat,2\n")
    rejected = invoke_cli("init", "space", "--data", "posts.csv")
    assert rejected.exit_code == 1
    assert "--label" in rejected.output
    assert not Path("space").exists()
    flags = ["--label=0=negative", "--label=1=positive", "--label=2=neutral"]
    assert invoke_cli("init", "space", "--data", "posts.csv", *flags).exit_code == 0
    assert load_settings(in_tmp / "space/params.yaml").scrape.labels["2"] == "neutral"


def test_repeated_init_adds_files_without_overwriting(in_tmp):
    generate_posts(50).write_csv("a.csv")
    invoke_cli("init", "space", "--data", "a.csv", "--study", "quick")
    original = {name: Path("space", name).read_bytes() for name in ("params.yaml", "data/a.csv")}
    generate_posts(50, seed=1).write_csv("a.csv")
    assert "already exists" in invoke_cli("init", "space", "--data", "a.csv").output
    Path("a.csv").rename("b.csv")
    assert invoke_cli("init", "space", "--data", "b.csv").exit_code == 0
    assert original == {name: Path("space", name).read_bytes() for name in original}
    assert read_yaml(Path("space/data.dvc"))["outs"][0]["nfiles"] == 2


def test_init_accepts_existing_data_directory(in_tmp):
    Path("data/2024").mkdir(parents=True)
    generate_posts(50).write_csv("data/2024/posts.csv")
    assert invoke_cli("init", ".", "--data", "data/2024/posts.csv").exit_code == 0
    assert [file.as_posix() for file in Path("data").rglob("*.csv")] == ["data/2024/posts.csv"]


def test_init_does_not_fetch_example_when_other_data_is_pinned(in_tmp):
    generate_posts(50).write_csv("a.csv")
    invoke_cli("init", "space", "--data", "a.csv")
    Path("space/data").rename("elsewhere")
    assert "dvc pull" in invoke_cli("init", "space").output
    assert not Path("space/data").exists()


def test_run_outside_workspace_suggests_init(in_tmp):
    assert "moodvane init" in invoke_cli("run").output
    assert not any(in_tmp.iterdir())


def test_checkout_pipeline_matches_template():
    assert (CHECKOUT / "dvc.yaml").read_text() == (
        params_file.TEMPLATE_DIRECTORY / "dvc-pipeline.yaml"
    ).read_text()
    assert tuple(read_yaml(CHECKOUT / "dvc.yaml")["stages"]) == ("link", *stage_dependencies.STAGES)


def test_example_matches_pinned_hash_and_is_replaced_by_user_data(in_tmp):
    if not (CHECKOUT / "data/hutto-gilbert-2014.jsonl").exists():
        pytest.skip("`make setup` fetches the example")
    invoke_cli("init", "space")
    assert read_yaml(Path("space/data.dvc"))["outs"][0]["md5"] == initialization.EXAMPLE_HASH

    generate_posts(50).write_csv("mine.csv")
    invoke_cli("init", "space", "--data", "mine.csv")
    assert [file.name for file in Path("space/data").iterdir()] == ["mine.csv"]


def test_package_contains_no_file_that_dvc_would_collect():
    package = stage_dependencies.PACKAGE_DIRECTORY
    assert [*package.rglob("dvc.yaml"), *package.rglob("*.dvc")] == []


@pytest.fixture
def new_workspace(in_tmp):
    generate_posts(50).write_csv("posts.csv")
    invoke_cli("init", ".", "--data", "posts.csv")
    return in_tmp


@pytest.fixture
def released_workspace(in_tmp, monkeypatch):
    with tarfile.open(CHECKOUT / "tests/formats/workspace-1.tar.xz") as archive:
        archive.extractall(in_tmp, filter="data")
    monkeypatch.chdir(in_tmp / "workspace")


def test_inherited_keys_change_no_study_or_architecture_default(new_workspace):
    params = read_yaml(Path("params.yaml"))
    assert params["train"]["learning_rate"] == params["preprocess"]["split"]["test"] == "inherit"
    for study in list_studies():
        actual = parse_settings(params | {"study": study})
        expected = parse_settings({"study": study, "language": "en"})
        assert actual == expected
        assert resolve_contenders(actual) == resolve_contenders(expected)


def test_init_upgrades_unedited_files_and_keeps_settings(released_workspace):
    contenders = resolve_contenders(load_settings())
    assert invoke_cli("init", ".").exit_code == 0
    for name, template in {"dvc.yaml": "dvc-pipeline.yaml", ".gitignore": "gitignore"}.items():
        assert Path(name).read_text() == (params_file.TEMPLATE_DIRECTORY / template).read_text()
    assert "patience" in read_yaml(Path("params.yaml"))["train"]
    assert resolve_contenders(load_settings()) == contenders


def test_init_keeps_edited_pipeline_and_links_its_dependencies(released_workspace):
    edited_text = Path("dvc.yaml").read_text() + "# edited\n"
    Path("dvc.yaml").write_text(edited_text)
    assert invoke_cli("init", ".").exit_code == 0
    assert Path("dvc.yaml").read_text() == edited_text
    with dvc_repository.open_repo(Path()) as repo:
        assert repo.reproduce("scrape")[-1].name == "scrape"


def test_init_inside_git_repository_creates_nested_one_only_if_ignored(new_workspace):
    for name in ("tracked", "work"):
        invoke_cli("init", name, "--data", "posts.csv")
    assert [Path(name, ".git").exists() for name in (".", "tracked", "work")] == [True, False, True]


@pytest.mark.parametrize(
    ("contender", "file_name", "stage"),
    [
        (
            {"cgwelstm": {"embed": {"method": "pretrained", "file": "inputs/vectors.txt"}}},
            "vectors.txt",
            "embed",
        ),
        ({"iwv": {"options": {"lexicons": ["inputs/lexicon.tsv"]}}}, "lexicon.tsv", "train"),
        ({"encoder": {"options": {"model": "inputs"}}}, "model.safetensors", "train"),
    ],
)
def test_dvc_hash_covers_file_outside_networks_directory(new_workspace, contender, file_name, stage):
    def hash_stage_links():
        with dvc_repository.open_repo(Path()) as repo:
            return [repo.stage.get_target(name).deps[0].get_hash() for name in (stage, "scrape")]

    path = Path("inputs", file_name)
    path.parent.mkdir()
    path.write_text("great 1")
    params_file.update_params(Path(), {"contenders": contender})
    invoke_cli("stage", "link")
    hashes = hash_stage_links()
    path.write_text("great -1")
    assert [old != new for old, new in zip(hashes, hash_stage_links(), strict=True)] == [True, False]

    shutil.rmtree("inputs")
    assert invoke_cli("init", ".").exit_code == 0
    assert all(hash_stage_links())
