import csv
import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from click.testing import CliRunner

from moodvane.cli import main
from moodvane.posts.annotation.votes import read_data, resolve_labels
from moodvane.settings.loading import load_settings
from moodvane.stages.annotate import annotate
from moodvane.stages.scrape import scrape
from tests.support.bundles import generate_posts

SPECIAL_TEXTS = [
    "=1+1",
    '=HYPERLINK("https://example.com")',
    "+90 puan",
    "-5% today",
    "@ayse İYİ DEĞİL 📉",
    "{=A1}",
    "<script>alert(1)</script>",
    "$5 to $6",
    'up,\n"big" day',
    "'quoted' start",
    "NA",
    "1790000000000000123",
    "a;=2+2",
]


@pytest.fixture(autouse=True)
def data_directory(in_tmp):
    Path("data").mkdir()


def write_posts(texts):
    ids = [str(1790000000000000123 + index) for index in range(len(texts))]
    pl.DataFrame({"id": ids, "text": texts}).write_parquet("data/posts.parquet")


def run_label_command(*arguments, expect_failure=False):
    result = CliRunner().invoke(main, ["label", *arguments], catch_exceptions=False)
    assert result.exit_code == expect_failure, result.output
    return " ".join(result.output.split())


def export_sheet(name="batch.csv"):
    run_label_command("export", name)
    return (pl.read_excel(name) if name.endswith("xlsx") else pl.read_csv(name, infer_schema=False)).sort(
        "text"
    )


def import_labels(sheet, name, labels, *options, **csv_options):
    sheet.with_columns(label=pl.Series(labels, dtype=pl.String)).write_csv(name, **csv_options)
    return run_label_command("import", name, *options)


def read_consensus_labels():
    settings = load_settings()
    posts = resolve_labels(read_data(Path("data"), settings.scrape), settings.annotate)
    return dict(posts.select("text", "label").rows())


@pytest.mark.parametrize("name", ["batch.csv", "batch.xlsx"])
def test_special_texts_survive_round_trip(name):
    write_posts(SPECIAL_TEXTS)
    sheet = export_sheet(name).with_columns(label=pl.lit("negative"))
    sheet.write_csv(name) if name.endswith("csv") else sheet.write_excel(name)
    assert f"Imported {len(SPECIAL_TEXTS)} labels by batch" in run_label_command("import", name)
    assert read_consensus_labels() == dict.fromkeys(SPECIAL_TEXTS, "negative")


def test_export_and_import_print_json():
    def run_json(*arguments):
        return json.loads(CliRunner().invoke(main, ["label", *arguments, "--json"]).stdout)

    write_posts(["up big day", "zero"])
    result = run_json("export", "batch.csv")
    assert (result["output"], result["posts"], sum(result["reasons"].values())) == ("batch.csv", 2, 2)
    pl.read_csv("batch.csv").with_columns(label=pl.lit("negative")).write_csv("batch.csv")
    assert [run_json("import", "batch.csv") for _ in range(2)] == [{"imported": 2}, {"imported": 0}]


def test_multiline_post_survives_tsv_round_trip():
    write_posts(["up,\nbig day", "zero"])
    import_labels(export_sheet(), "batch.tsv", ["positive", "neutral"], separator="\t")
    assert read_consensus_labels() == {"up,\nbig day": "positive", "zero": "neutral"}


def test_label_studio_csv_yields_one_vote_per_annotator():
    write_posts(["down", "up"])
    down, up = export_sheet()["key"]
    Path("export.csv").write_text(
        '"annotation_id","annotator","created_at","id","key","label","lead_time","text"\n'
        f'2,"2","2026-01-04T12:20:42.652528Z",1,"{down}","negative","","down"\n'
        f'1,"1","2026-01-04T12:20:41.727575Z",1,"{down}","negative","","down"\n'
        f'"","","",2,"{up}","","","up"\n'
    )
    assert "Imported 2 labels by 1, 2" in run_label_command("import", "export.csv")
    assert read_consensus_labels() == {"down": "negative", "up": None}


def test_workbook_contains_no_formulas_or_hyperlinks():
    write_posts(SPECIAL_TEXTS)
    assert export_sheet("batch.xlsx")["text"].to_list() == sorted(SPECIAL_TEXTS)
    worksheet = ElementTree.fromstring(zipfile.ZipFile("batch.xlsx").read("xl/worksheets/sheet1.xml"))
    assert {cell.get("t") for cell in worksheet.findall(".//{*}c")} == {"s"}
    assert not worksheet.findall(".//{*}f") + worksheet.findall(".//{*}hyperlink")


def test_csv_export_escapes_formulas():
    write_posts(SPECIAL_TEXTS)
    run_label_command("export", "batch.csv")
    with Path("batch.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_import_reads_turkish_excel_csv():
    write_posts(["artıyor 🚀", "düşüyor", "kedi", "sabit"])
    sheet = export_sheet().with_columns(label=pl.Series(["Olumlu ", "OLUMSUZ", "alakasız", None]))
    saved = "Parti 1;;\r\n;;\r\n" + sheet.rename(str.title).write_csv(separator=";", line_terminator="\r\n")
    Path("saved.csv").write_bytes(saved.encode("cp1254", errors="replace"))
    assert "--encoding" in run_label_command("import", "saved.csv", expect_failure=True)
    assert "1 rows have no label" in run_label_command("import", "saved.csv", "--encoding", "cp1254")
    assert read_consensus_labels() == {"artıyor 🚀": "positive", "düşüyor": "negative", "sabit": None}


def test_import_rejects_unmapped_numbers_and_typos():
    write_posts(["down", "up"])
    export_sheet().with_columns(label=pl.Series(["0", "postive"])).write_csv("batch.csv")
    assert "'postive' (1 rows), for example 'up'" in run_label_command(
        "import", "batch.csv", expect_failure=True
    )
    assert not Path("data/labels").exists()
    run_label_command("import", "batch.csv", "--label", "0=negative", "--label", "postive=positive")
    assert read_consensus_labels() == {"down": "negative", "up": "positive"}


def test_import_matches_by_text_when_keys_are_misaligned():
    write_posts(["down", "up"])
    import_labels(export_sheet().with_columns(pl.col("key").reverse()), "batch.csv", ["negative", "positive"])
    assert read_consensus_labels() == {"down": "negative", "up": "positive"}


def test_import_handles_changed_ids_and_skips_removed_posts():
    write_posts(["down", "flat", "up"])
    sheet = export_sheet()
    write_posts(["new", "up", "down"])
    assert "1 were skipped" in import_labels(sheet, "batch.csv", ["negative", "neutral", "positive"])
    assert read_consensus_labels() == {"new": None, "up": "positive", "down": "negative"}


def test_reimport_stores_only_changed_annotations():
    write_posts(["down", "up"])
    sheet = export_sheet()
    import_labels(sheet, "batch.csv", ["neutral", "positive"])
    assert "2 were already imported" in run_label_command("import", "batch.csv")
    assert "1 replace an earlier annotation" in import_labels(sheet, "batch.csv", ["negative", "positive"])
    assert read_consensus_labels() == {"down": "negative", "up": "positive"}
    assert [pl.read_parquet(file).height for file in sorted(Path("data/labels").iterdir())] == [2, 1]


def test_export_excludes_annotated_posts():
    write_posts(["down", "spam", "up"])
    import_labels(export_sheet(), "batch.csv", ["negative", "off-topic", None])
    assert export_sheet("next.csv")["text"].to_list() == ["up"]


@pytest.mark.parametrize("consensus", ["majority", "unanimous"])
def test_importing_disputed_csv_adjudicates_dispute(consensus):
    Path("params.yaml").write_text(f"annotate: {{consensus: {consensus}}}")
    write_posts(["-5% today", "up"])
    sheet = export_sheet()
    import_labels(sheet, "first.csv", ["negative", "positive"])
    assert "1 contradict another annotator" in import_labels(sheet, "second.csv", ["positive", "positive"])
    assert read_consensus_labels() == {"up": "positive"}

    settings = load_settings()
    scrape(Path("data"), Path("scraped"), settings.scrape)
    annotate(Path("scraped"), Path("annotated"), settings.annotate, "en")
    import_labels(pl.read_csv("annotated/disputed.csv", infer_schema=False), "adjudication.csv", ["neutral"])
    assert read_consensus_labels() == {"-5% today": "neutral", "up": "positive"}


def test_recheck_overrides_earlier_annotation():
    posts = generate_posts(200).unique("text", maintain_order=True)
    write_posts(posts["text"].to_list())
    true_labels, sheet = dict(posts.select("text", "label").rows()), export_sheet()
    mislabelled_texts = set(posts.filter(label="positive")["text"][:4])
    import_labels(
        sheet,
        "batch.csv",
        ["negative" if text in mislabelled_texts else true_labels[text] for text in sheet["text"]],
    )

    recheck_sheet = export_sheet("next.csv")
    assert set(recheck_sheet["text"]) <= mislabelled_texts
    assert recheck_sheet["label"].null_count() == recheck_sheet.height > 0
    import_labels(recheck_sheet, "next.csv", ["positive"] * recheck_sheet.height)
    assert {read_consensus_labels()[text] for text in recheck_sheet["text"]} == {"positive"}


def test_annotator_columns_are_imported_as_votes():
    write_posts(["down", "up"])
    votes = {"label_1": ["neg", "pos"], "label_2": ["neg", "neu"], "label_3": ["pos", "pos"]}
    export_sheet().hstack(pl.DataFrame(votes)).write_csv("batch.csv")
    run_label_command("import", "batch.csv")
    assert read_consensus_labels() == {"down": "negative", "up": "positive"}


def build_annotation(user, choice, **fields):
    result = {"from_name": "label", "to_name": "post", "type": "choices", "value": {"choices": [choice]}}
    return {"completed_by": user, "result": [result], "was_cancelled": False, **fields}


def test_label_studio_json_imports_only_submitted_annotations():
    write_posts(["<b>down</b>", "flat", "up"])
    run_label_command("export", "tasks.json")
    interface = ElementTree.parse("tasks.xml")
    assert interface.find("Text").get("value") == "$text"
    assert [choice.get("value") for choice in interface.iter("Choice")][-2:] == ["positive", "off-topic"]

    down, flat, up = sorted(json.loads(Path("tasks.json").read_text()), key=lambda task: task["data"]["text"])
    down["annotations"] = [build_annotation(1, "negative"), build_annotation({"id": 2}, "negative")]
    flat |= {
        "annotations": [build_annotation(1, "neutral", was_cancelled=True)],
        "drafts": [build_annotation(1, "neutral")],
    }
    up["annotations"] = [
        build_annotation(1, "positive", updated_at="2026-02"),
        build_annotation(1, "neutral", updated_at="2026-01"),
    ]
    Path("export.json").write_text(json.dumps([down, flat, up]))
    assert "Imported 3 labels by 1, 2" in run_label_command("import", "export.json")
    assert read_consensus_labels() == {"<b>down</b>": "negative", "flat": None, "up": "positive"}

    Path("min.json").write_text(
        json.dumps([flat["data"] | {"label": "neutral", "annotator": 1}]), "utf-8-sig"
    )
    run_label_command("import", "min.json")
    assert read_consensus_labels()["flat"] == "neutral"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "key,text,label\np1,up,\n", "No row has a label"),
        ("a.csv", "key,text,label\np1,elsewhere,positive\n", "another workspace"),
        ("a.csv", "key,text\np1,up\n", "`key` and `label` are required"),
        ("a.csv", "", "`key` and `label` are required"),
        ("a.json", '{"not": "tasks"}', "not Label Studio's"),
        ("a.json", '[{"data":', "not valid JSON: Expecting value: line 1"),
        ("a.json", "[]", "No row has a label"),
        ("a.xlsx", "no workbook", "damaged"),
    ],
)
def test_import_rejects_invalid_file(name, content, message):
    write_posts(["up"])
    Path(name).write_text(content)
    assert message in run_label_command("import", name, expect_failure=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("existing.csv", "may contain annotations"),
        ("data/batch.csv", "read as input posts"),
        ("a.pdf", "must end"),
    ],
)
def test_export_rejects_unsafe_output_path(name, message):
    write_posts(["up"])
    Path("existing.csv").write_text("an hour of work")
    assert message in run_label_command("export", name, expect_failure=True)
    assert Path("existing.csv").read_text() == "an hour of work"


def write_two_class_posts(count=10):
    labelled = [
        (f"{label} post {index}", label) for label in ("negative", "positive") for index in range(count)
    ]
    rows = [*labelled, ("first open post", None), ("second open post", None)]
    pl.DataFrame(rows, ["text", "label"], orient="row").write_csv("data/posts.csv")


@pytest.mark.parametrize(
    ("count", "params", "choices"),
    [
        (10, "", ["negative", "positive", "off-topic"]),
        (2, "", ["negative", "neutral", "positive", "off-topic"]),
        (2, "annotate: {drop_neutral: true}", ["negative", "positive", "off-topic"]),
    ],
)
def test_export_offers_project_classes(count, params, choices):
    write_two_class_posts(count)
    Path("params.yaml").write_text(params)
    assert f"with {', '.join(choices[:-1])} or off-topic" in run_label_command("export", "batch.xlsx")
    with zipfile.ZipFile("batch.xlsx") as workbook:
        assert f'"{",".join(choices)}"' in workbook.read("xl/worksheets/sheet1.xml").decode()
    run_label_command("export", "batch.json")
    assert [choice.get("value") for choice in ElementTree.parse("batch.xml").iter("Choice")] == choices


def test_import_rejects_new_class_unless_allowed():
    write_two_class_posts()
    sheet = export_sheet().filter(pl.col("text").str.contains("open"))
    sheet.with_columns(label=pl.Series(["neutral", "positive"])).write_csv("done.csv")
    message = run_label_command("import", "done.csv", expect_failure=True)
    assert "(negative, positive) or off-topic, got 1 neutral" in message
    assert not Path("data/labels").exists()

    run_label_command("import", "done.csv", "--label", "neutral=unlabelled")
    labels = read_consensus_labels()
    assert (labels["first open post"], labels["second open post"]) == (None, "positive")
    run_label_command("import", "done.csv", "--allow-new-classes")
    assert read_consensus_labels()["first open post"] == "neutral"


def test_export_excludes_spam():
    texts = ["free cash flow is up", "join our telegram for vip signals", "moonshot alert today"]
    write_posts(texts)
    Path("params.yaml").write_text("indicator: {spam_terms: [moonshot alert]}")
    assert export_sheet()["text"].to_list() == texts[:1]
    Path("params.yaml").write_text("indicator: {drop_spam: false}")
    assert export_sheet("all.csv")["text"].to_list() == texts
