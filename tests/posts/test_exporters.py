"""Synthetic files in the formats of scrapers, listening platforms and annotation tools."""

import csv
import io
import json

import polars as pl
import pytest

from moodvane.errors import DataFormatError
from moodvane.posts.annotation.votes import resolve_labels
from moodvane.posts.schema import compute_short_hash, hash_author
from moodvane.settings.data import AnnotateSettings
from tests.support.reading import get_rows, read_sample, write_sample

TEXT, ISO_TIME, UNIX_TIME = "$SOL holds up well", "2024-01-31T14:30:00Z", 1706711400
X_TIME, NAIVE_TIME = "Wed Jan 31 14:30:00 +0000 2024", "2024-01-31 14:30:00"


def format_csv(*records, separator=","):
    writer = csv.DictWriter(content := io.StringIO(), records[0], delimiter=separator)
    writer.writeheader()
    writer.writerows(records)
    return content.getvalue()


def format_json_lines(*records):
    return "\n".join(map(json.dumps, records))


def read_export(directory, name, content, **settings):
    """Read `content`, which is serialized according to the suffix of `name` unless it is a string."""
    if not isinstance(content, str | bytes):
        content = format_csv(content) if name.endswith(".csv") else json.dumps(content)
    return read_sample(directory, content, name, **settings)


# fmt: off
X_V1_POST = {"id_str": "7", "full_text": TEXT, "created_at": X_TIME, "user": {"id_str": "42"}}
YOUTUBE_COMMENT = {"id": "7", "snippet": {
    "textDisplay": "<b>x</b>", "textOriginal": TEXT, "publishedAt": ISO_TIME,
    "authorChannelId": {"value": "42"},
}}
FLAT_POST = {"id": 7, "text": TEXT, "date": ISO_TIME, "user": "42"}
STOCKTWITS_MESSAGE = {"id": 7, "body": TEXT, "created_at": ISO_TIME, "user": {"id": 42}, "symbols": []}
TELEGRAM_MESSAGE = {
    "id": 7, "type": "message", "date": "2024-01-31T17:30:00", "date_unixtime": str(UNIX_TIME), "from": "A",
    "from_id": "42", "text": [{"type": "cashtag", "text": "$SOL"}, " holds ", {"text": "up"}, " well"],
}
EXPORTS = {
    "twarc-1.jsonl": format_json_lines({"limit": {"track": 3}}, X_V1_POST, {"delete": {"status": {"id": 1}}}),
    "tweepy-encoded-twice.jsonl": json.dumps(json.dumps(X_V1_POST)),
    "tweepy-printed.txt": repr(X_V1_POST | {"truncated": False, "geo": None}),
    "tweepy-status.json": [{"_json": X_V1_POST, "_api": None}],
    "tweepy-bytes.csv": {"id": 7, "created_at": NAIVE_TIME, "text": TEXT.encode(), "screen_name": "42"},
    "x-graphql.json": {"rest_id": "7", "legacy": {
        "id_str": "7", "full_text": TEXT, "created_at": X_TIME, "user_id_str": "42",
    }},
    "x-renamed-keys.jsonl": {"tweet_id": "7", "author_id": "42", "text": TEXT, "timestamp": UNIX_TIME},
    "x-user-as-string.jsonl": X_V1_POST | {"user": "42"},
    "snscrape-pandas.csv": {
        "date": ISO_TIME, "rawContent": TEXT, "id": 7,
        "user": {"username": "a", "id": 42, "followersCount": 3},
    },
    "twint.csv": {
        "id": 7, "created_at": "2024-01-31 20:00:00 India Standard Time", "date": "2024-01-31",
        "time": "20:00:00", "timezone": "+0530", "user_id": 42, "tweet": TEXT,
    },
    "twint-unix-time.csv": {
        "id": 7, "created_at": UNIX_TIME * 1000, "date": "2024-01-31", "time": "17:30:00", "timezone": "MSK",
        "user_id": 42, "tweet": TEXT,
    },
    "apify-x.json": [{
        "id": "7", "text": "$SOL holds…", "fullText": TEXT, "retweetCount": 0, "createdAt": X_TIME,
        "author": {"id": "42", "createdAt": "Mon Jan 01 00:00:00 +0000 2018"},
    }],
    "apify-x.csv": {
        "author/createdAt": "2018-01-01", "author/id": 42, "createdAt": X_TIME, "id": 7, "text": TEXT,
    },
    "apify-tiktok.json": [{"id": "7", "text": TEXT, "createTimeISO": ISO_TIME, "authorMeta": {"id": "42"}}],
    "apify-instagram.json": [{
        "id": "7", "shortCode": "a", "caption": TEXT, "timestamp": ISO_TIME, "ownerId": "42",
        "latestComments": [{"text": "nice"}],
    }],
    "pushshift.json": {"data": [{"id": "7", "body": TEXT, "created_utc": UNIX_TIME, "author": "42"}]},
    "praw.csv": {
        "id": 7, "title": TEXT, "selftext": "[removed]", "created_utc": f"{UNIX_TIME}.0", "author": 42,
    },
    "youtube-threads.json": {"items": [{"id": "7", "snippet": {"topLevelComment": YOUTUBE_COMMENT}}]},
    "youtube-comments.json": {"pageInfo": {"totalResults": 1}, "items": [YOUTUBE_COMMENT]},
    "youtube-downloader.jsonl": {
        "cid": "7", "text": TEXT, "time": "2 days ago", "author": "42", "channel": "c", "votes": "1,2K",
        "time_parsed": UNIX_TIME,
    },
    "yt-dlp.json": {"id": "v", "title": "A video", "extractor": "youtube", "comments": [
        {"id": "7", "text": TEXT, "author_id": "42", "timestamp": UNIX_TIME},
    ]},
    "discord.json": {"guild": {"id": "1"}, "channel": {"id": "2", "topic": "coins"}, "messages": [
        {"id": "7", "type": "Default", "timestamp": "2024-01-31T15:30:00+01:00", "content": TEXT,
         "author": {"id": "42", "name": "a"}, "embeds": [{"title": "x"}]},
    ]},
    "telegram-chat.json": {"name": "Coins", "id": 5, "messages": [TELEGRAM_MESSAGE]},
    "telegram-account.json": {"about": "x", "chats": {"list": [{"id": 5, "messages": [TELEGRAM_MESSAGE]}]}},
    "stocktwits.json": {"symbol": {"id": 1, "title": "Solana"}, "messages": [STOCKTWITS_MESSAGE]},
    "sprinklr.csv": {
        "UniversalMessageId": 7, "SenderUserId": 42, "Message": TEXT, "CreatedTime": NAIVE_TIME,
    },
    "elasticsearch.json": {"took": 1, "hits": {"total": 1, "hits": [{"_id": "a", "_source": FLAT_POST}]}},
    "status-message.json": {"message": "ok", "results": [FLAT_POST]},
    "unknown-envelope.json": {"count": 1, "response": {"docs": [FLAT_POST]}, "errors": [{"message": "slow"}]},
    "keyed-by-ticker.json": {"SOL": [FLAT_POST], "ETH": []},
    "wrapper.json": [{"id": 7, "timestamp": UNIX_TIME, "post": {"text": TEXT, "author": "42"}}],
    "nested.json": [{
        "id": 7, "doc": {"body": TEXT, "author": {"id": 42, "created_at": "2018-01-01"}},
        "meta": {"date": ISO_TIME}, "quoted": {"text": "other"},
    }],
    "pandas-columns.json": {"id": {"0": 7}, "tweet": {"0": TEXT}, "date": {"0": ISO_TIME}, "user": {"0": 42}},
}
EXPORTS_WITHOUT_IDS = {
    "meltwater.csv": {
        "Date": "31-Jan-2024 02:30PM", "Headline": "", "Hit Sentence": TEXT, "Influencer": "@42",
        "Sentiment": "Not Rated",
    },
    "meltwater-headline.csv": {"Date": NAIVE_TIME, "Headline": TEXT, "Hit Sentence": "", "Influencer": "42"},
    "brandwatch.csv": "Report:,Mentions\nBrand:,x\n\n" + format_csv({
        "Query Name": "q", "Date": f"{NAIVE_TIME}.0", "Title": "t", "Snippet": TEXT, "Page Type": "forum",
        "Author": "42", "Full Text": "",
    }),
    "talkwalker.csv": {
        "published": "31/01/24 14:30:00", "title": "", "content": TEXT, "extra_author_attributes.name": "42",
    },
    "discord.csv": {"AuthorID": 42.0, "Author": "a", "Date": ISO_TIME, "Content": TEXT},
}
# fmt: on


@pytest.mark.parametrize("name", EXPORTS | EXPORTS_WITHOUT_IDS)
def test_export_yields_every_field(tmp_path, name):
    result = read_export(tmp_path, name, (EXPORTS | EXPORTS_WITHOUT_IDS)[name])
    assert get_rows(result, "text", "created_at", "author", "label") == [
        (TEXT, "2024-01-31 14:30", hash_author("42"), None)
    ]
    assert (result.posts["id"][0] == "7") == (name in EXPORTS)
    assert set(result.dropped["reason"]) <= {"non-post events"}


def test_unrecognized_record_does_not_hide_fields_of_others(tmp_path):
    tombstone = {"id_str": "8", "full_text": None, "createdAt": X_TIME, "author_id": "9"}
    result = read_export(tmp_path, "a.json", [tombstone, X_V1_POST])
    assert get_rows(result, "id", "text", "created_at", "author") == [
        ("7", TEXT, "2024-01-31 14:30", hash_author("42"))
    ]


def test_news_article_is_title_and_description(tmp_path):
    article = {"title": "Up", "description": "Far up", "content": "Far… [+90 chars]", "urlToImage": None}
    result = read_export(
        tmp_path, "a.json", {"status": "ok", "articles": [article | {"publishedAt": ISO_TIME}]}
    )
    assert get_rows(result, "text", "created_at") == [("Up\nFar up", "2024-01-31 14:30")]


def test_replies_are_posts(tmp_path):
    reply = {"id": "8", "snippet": {"textOriginal": "agreed"}}
    youtube = {"snippet": {"topLevelComment": YOUTUBE_COMMENT}, "replies": {"comments": [reply]}}
    comment = {"subreddit": "a", "created_utc": UNIX_TIME, "id": "8", "body": "agreed", "replies": ""}
    reddit = comment | {"id": "7", "body": TEXT, "replies": {"data": {"children": [{"data": comment}]}}}
    for thread in (youtube, reddit):
        assert get_rows(read_export(tmp_path, "a.json", thread), "id", "text") == [
            ("7", TEXT),
            ("8", "agreed"),
        ]


def test_records_keyed_by_id_are_separate_posts(tmp_path):
    result = read_export(tmp_path, "a.json", {"a1": {"text": "up"}, "b2": {"text": "down"}})
    assert get_rows(result, "text") == [("up",), ("down",)]


def test_post_with_comments_is_not_an_envelope(tmp_path):
    result = read_export(tmp_path, "a.json", {"message": "up", "comments": [{"message": "no"}]})
    assert get_rows(result, "text") == [("up",)]


def test_several_nested_texts_require_a_column(tmp_path):
    record = {"id": 1, "left": {"text": "up"}, "right": {"text": "down"}}
    with pytest.raises(DataFormatError, match=r"'left\.text', 'right\.text'.*--column"):
        read_export(tmp_path, "a.json", record)
    assert get_rows(read_export(tmp_path, "a.json", record, columns={"text": "right.text"})) == [
        ("down", None)
    ]


def test_named_column_overrides_platform_field(tmp_path):
    post = X_V1_POST | {"english": "translated", "seen": "2025-02-01", "coder": {"mood": "bearish"}}
    columns = {"text": "english", "created_at": "seen", "label": "coder.mood", "asset": "query.coin"}
    result = read_export(tmp_path, "a.json", {"query": {"coin": "SOL"}, "statuses": [post]}, columns=columns)
    assert get_rows(result, "id", *columns) == [("7", "translated", "2025-02-01 00:00", "negative", "SOL")]


TRUNCATED, REFERENCE = "RT @a: $SOL hol…", {"type": "retweeted", "id": "1"}
X_V2_RETWEET = {"id": "7", "author_id": "42", "text": TRUNCATED, "referenced_tweets": [REFERENCE]}
RETWEETS = {
    "twarc-1.json": {"id_str": "7", "full_text": TRUNCATED, "retweeted_status": X_V1_POST},
    "stream.json": {
        "id_str": "7",
        "text": TRUNCATED,
        "retweeted_status": {"text": "$SOL…", "extended_tweet": {"full_text": TEXT}},
    },
    "twarc-2.json": {"data": [X_V2_RETWEET], "includes": {"tweets": [{"id": "1", "text": TEXT}]}},
    "twarc-2-flattened.json": X_V2_RETWEET | {"referenced_tweets": [REFERENCE | {"text": TEXT}]},
    "snscrape.json": {"id": 7, "retweetCount": 1, "content": TRUNCATED, "retweetedTweet": {"content": TEXT}},
    "normalized.csv": {"id": 7, "text": TRUNCATED, "retweeted_status.full_text": TEXT},
}


@pytest.mark.parametrize("name", RETWEETS)
def test_retweet_has_full_text(tmp_path, name):
    assert get_rows(read_export(tmp_path, name, RETWEETS[name]), "id", "text") == [("7", f"RT @a: {TEXT}")]


def test_stocktwits_tags_and_symbols(tmp_path):
    message = STOCKTWITS_MESSAGE | {
        "body": "it&#39;s over",
        "symbols": [{"symbol": "SOL.X"}, {"symbol": "COIN"}],
        "entities": {"sentiment": {"basic": "Bearish"}},
    }
    result = read_export(tmp_path, "a.json", {"messages": [message]})
    assert get_rows(result, "text", "label", "asset") == [("it's over", "negative", "SOL.X,COIN")]


@pytest.mark.parametrize("labels", [[], [{"src": "did:plc:m", "val": "spam"}]])
def test_bluesky_moderation_labels_are_ignored(tmp_path, labels):
    post = {"uri": "at://did:plc:a/app.bsky.feed.post/1", "record": {"text": TEXT}, "labels": labels}
    assert get_rows(read_export(tmp_path, "a.json", {"posts": [post]})) == [(TEXT, None)]


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("Stock Ticker", "$TSLA", "TSLA"),
        ("tickers", ["$TSLA", "NVDA"], "TSLA,NVDA"),
        ("tickers", [], None),
        ("symbols", [{"id": 1, "symbol": "TSLA"}, {"id": 2, "symbol": "NVDA"}], "TSLA,NVDA"),
        ("brand", "Levi's", "Levi's"),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_asset_formats(tmp_path, name, column, cell, expected):
    assert get_rows(read_export(tmp_path, name, {"text": TEXT, column: cell}), "asset") == [(expected,)]


def build_label_studio_task(text, *choices, **extra_fields):
    annotations = [{"result": [{"from_name": "mood", "value": {"choices": [choice]}}]} for choice in choices]
    return {"data": {"text": text}, "annotations": annotations, "created_at": ISO_TIME, **extra_fields}


def build_hugging_face_parquet(names):
    info = {"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}}
    frame = pl.DataFrame({"text": ["up", "down", "flat"], "label": [0, 1, -1]})
    frame.write_parquet(content := io.BytesIO(), metadata={"huggingface": json.dumps(info)})
    return content.getvalue()


# fmt: off
LABELLED_FILES = {
    "fasttext.train": "__label__positive up\n__label__neg , down\nflat\n",
    "phrasebank.txt": "up@positive\ndown@negative\nflat\n",
    "prefixed.csv": "text,label\nup,__label__pos\ndown,__label__neg\nflat,\n",
    "lists.csv": "text,label\nup,['pos']\ndown,\"['neg', 'pos', 'neg']\"\nflat,[]\n",
    "label-studio.json": [
        build_label_studio_task("up", "Positive"),
        build_label_studio_task("down", "Negative", "Neutral", "Negative"),
        build_label_studio_task("flat", predictions=[{"result": [{"value": {"choices": ["Neutral"]}}]}]),
    ],
    "label-studio.csv": "annotation_id,choice,created_at,lead_time,text\n"
        f"1,Positive,{ISO_TIME},2,up\n2,Negative,{ISO_TIME},2,down\n,,,,flat\n",
    "doccano.jsonl": format_json_lines(
        {"id": 1, "data": "up", "label": ["pos"]}, {"id": 2, "data": "down", "label": ["neg"]},
        {"id": 3, "data": "flat", "label": []},
    ),
    "prodigy.jsonl": format_json_lines(*(
        task | {"_task_hash": 1, "_timestamp": UNIX_TIME} for task in (
            {"text": "up", "label": "POSITIVE", "answer": "accept"},
            {"text": "down", "accept": ["NEGATIVE"], "options": [{"text": "NEGATIVE"}], "answer": "accept"},
            {"text": "flat", "label": "POSITIVE", "answer": "reject"},
        )
    )),
    "argilla-1.json": [
        {"text": text, "annotation": label, "annotation_agent": "a", "prediction": [["neutral", 0.9]]}
        for text, label in (("up", "positive"), ("down", "negative"), ("flat", None))
    ],
    "argilla-2.json": [
        {"fields": {"text": text}, "suggestions": {"mood": {"value": "neutral"}}, "responses": responses}
        for text, responses in (
            ("up", {"mood": [{"value": "positive"}]}), ("down", {"mood": [{"value": "negative"}]}),
            ("flat", {}),
        )
    ],
    "argilla-2-flattened.json": [
        {"text": text, "label.suggestion": "neutral", "label.responses": labels}
        for text, labels in (("up", ["positive"]), ("down", ["negative", "negative"]), ("flat", None))
    ],
    "hugging-face.parquet": build_hugging_face_parquet(["pos", "neg"]),
}
# fmt: on
EXPECTED_LABELS = [("up", "positive"), ("down", "negative"), ("flat", None)]


@pytest.mark.parametrize("name", LABELLED_FILES)
def test_labelled_file_yields_labels_without_annotation_times(tmp_path, name):
    posts = resolve_labels(read_export(tmp_path, name, LABELLED_FILES[name]), AnnotateSettings())
    assert posts.select("text", "label").rows() == EXPECTED_LABELS
    assert posts["created_at"].count() == 0


def test_saved_hugging_face_dataset(tmp_path):
    info = {"features": {"label": {"_type": "ClassLabel", "names": ["pos", "neg"]}}}
    write_sample(tmp_path, json.dumps(info), "dataset_info.json")
    frame = pl.DataFrame({"text": ["up", "down", "flat"], "label": [0, 1, -1]})
    assert (
        get_rows(read_sample(tmp_path, frame.write_ipc_stream(None).getvalue(), "a.arrow")) == EXPECTED_LABELS
    )


def test_unknown_class_names_require_mapping_by_name_or_index(tmp_path):
    content = build_hugging_face_parquet(["joy", "anger"])
    with pytest.raises(DataFormatError, match="'anger'"):
        read_sample(tmp_path, content, "a.parquet")
    result = read_sample(tmp_path, content, "a.parquet", labels={"joy": "positive", 1: "negative"})
    assert get_rows(result) == EXPECTED_LABELS


def test_number_in_list_keeps_its_sign(tmp_path):
    result = read_sample(tmp_path, "text,label\nup,[1]\ndown,[-1]\n", labels={1: "positive", -1: "negative"})
    assert get_rows(result) == EXPECTED_LABELS[:2]


def test_published_phrasebank_is_latin_1(tmp_path):
    content = "Pöyry , of a@b.example , grew .@positive\r\n".encode("latin-1")
    result = read_sample(tmp_path, content, "Sentences_AllAgree.txt")
    assert get_rows(result) == [("Pöyry , of a@b.example , grew .", "positive")]


def test_trailing_mention_is_not_a_label(tmp_path):
    assert get_rows(read_sample(tmp_path, "thanks @bullish\n", "a.txt")) == [("thanks @bullish", None)]


def read_texts(directory, *texts):
    return read_sample(directory, format_csv(*({"text": text} for text in texts))).posts["text"].to_list()


ORDINARY_TEXTS = [
    *(r"C:\new", r"see D:\data\news\u2019s", r"¯\_(ツ)_/¯", r"\\nas\notes", r"run .\npm", r"%HOME%\nginx"),
    *(r"use `a\nb` or '\n'", r"a \n is a line break", r"\o/", "b'day", "b'day's the 90s'", r"50\50"),
]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (r"my view\nnot good\n\n$SOL", "my view\nnot good\n\n$SOL"),
        (r"done.\r\nit fell", "done.\nit fell"),
        (r"don\u2019t \ud83d\ude21", "don’t 😡"),
        ("up <U+0001F680>", "up 🚀"),
        (repr("don't\nbuy 😡 C:\\new".encode()), "don't\nbuy 😡 C:\\new"),
        (repr("cut 😡".encode()[:-1]), "cut \ufffd"),
    ],
)
def test_escaped_text_is_decoded_and_other_text_is_preserved(tmp_path, cell, expected):
    assert read_texts(tmp_path, cell, *ORDINARY_TEXTS) == [expected, *ORDINARY_TEXTS]


@pytest.mark.parametrize("texts", [[r"yes\no", *ORDINARY_TEXTS], [r"print(a\n\nb)", "an actual\nline break"]])
def test_backslashes_are_text_without_evidence_of_escaping(tmp_path, texts):
    assert read_texts(tmp_path, *texts) == texts


@pytest.mark.parametrize(("count", "expected"), [(1, r"a\n\nb"), (5, "a\n\nb")])
def test_json_text_is_unescaped_only_if_several_posts_are_escaped(tmp_path, count, expected):
    result = read_export(tmp_path, "a.json", [{"text": r"a\n\nb"}] * count)
    assert get_rows(result, "text") == [(expected,)] * count


def test_twarc_csv_is_always_unescaped(tmp_path):
    record = {"id": 7, "author_id": 42, "created_at": ISO_TIME, "text": r"sold\nall"}
    assert get_rows(read_export(tmp_path, "a.csv", record), "text") == [("sold\nall",)]


def test_generated_id_is_hash_of_undecoded_cell(tmp_path):
    result = read_sample(tmp_path, "text\nup\\n\\ndown\n")
    assert get_rows(result, "id") == [("p" + compute_short_hash(r"up\n\ndown"),)]


@pytest.mark.parametrize(
    ("time", "zone"),
    [
        ("2024-01-31 17:30", "+0300"),
        ("2024-01-31 17:30", "300"),
        ("2024-01-31 09:30", "-5"),
        ("2024-01-31 17:30:00", "UTC+03:00"),
        ("01/31/2024 9:30 AM", "EST"),
        ("2024-01-31T23:30:00", "Asia/Tokyo"),
        ("2024-01-31 14:30:00 UTC", "+0300"),
        (ISO_TIME, "Asia/Tokyo"),
        (X_TIME, "-0500"),
        (UNIX_TIME, "+0300"),
        (NAIVE_TIME, ""),
    ],
)
def test_time_zone_column_applies_to_local_times(tmp_path, time, zone):
    result = read_export(tmp_path, "a.csv", {"text": TEXT, "date": time, "timezone": zone})
    assert get_rows(result, "created_at") == [("2024-01-31 14:30",)]
    assert not result.files[0].notes


def test_unknown_time_zone_is_reported(tmp_path):
    result = read_export(tmp_path, "a.csv", {"text": TEXT, "date": NAIVE_TIME, "tz": "Quito"})
    assert result.files[0].notes == {"times whose time zone is not recognized were read as UTC": 1}


# fmt: off
LABELLED_LINES = {
    "header.csv": 'label,text,likes\n__label__positive,"up, far",1\n__label__negative,down,2\n',
    "header.tsv": "label\ttext\n__label__positive\tup, far\n__label__negative\tdown\n",
    "headerless.csv": '__label__positive,"up, far"\n__label__negative,down\n',
    "suffix.txt": "up, far __label__positive\ndown __label__negative\n",
}
TWO_POSTS = {
    "commas.jsonl": '{"text": "up"},\n{"text": "down"},\n',
    "commas.json": '{"text": "up"},\n{"text": "down"}\n',
    "indented-commas.json": '{\n"text": "up"\n},\n{\n"text": "down"\n},\n',
    "array.jsonl": '[{"text": "up"},\n{"text": "down"}]\n',
    "concatenated.jsonl": '\ufeff{"text": "up"}\n\ufeff{"text": "down"}\n',
    "thread.json": '{"body": "up", "children": [{"body": "down", "children": []}]}',
    "items.jsonl": '{"review": "up", "items": [{"sku": 1}]}\n{"review": "down", "items": []}\n',
    "messages.json": '[{"id": 1, "message": "up", "children": []}, {"id": 2, "message": "down"}]',
    "feed.json": '{"id": 1, "title": "A feed", "items": [{"title": "up"}, {"title": "down"}]}',
    "flags.csv": "text,published,influencer,unique_id\nup,true,0,a\ndown,false,1,b\n",
    "comments.csv": "title,textOriginal\nA video,up\nA video,down\n",
}
TIMESTAMP_FIELDS = [
    {"date": "45322", "time": "14:30"},
    {"date": "45322.0", "time": "0.604166667"},
    {"date": "2024-01-31T00:00:00.000", "time": "14:30"},
    {"created_utc": NAIVE_TIME, "timezone": "America/New_York"},
    {"Date": "2024-01-31 17:30", "Date (UTC)": NAIVE_TIME},
    {"date": "2024-01-31 17:30", "utc_offset": "3.0"},
    {"ts": f"{UNIX_TIME}.000200"},
    {"created_at": {"$date": {"$numberLong": f"{UNIX_TIME}000"}}},
]
# fmt: on


@pytest.mark.parametrize("name", LABELLED_LINES)
def test_fasttext_labels_are_read_from_columns_and_suffixes(tmp_path, name):
    result = read_sample(tmp_path, LABELLED_LINES[name], name)
    assert get_rows(result) == [("up, far", "positive"), ("down", "negative")]


@pytest.mark.parametrize("name", TWO_POSTS)
def test_irregular_file_yields_exactly_its_posts(tmp_path, name):
    result = read_sample(tmp_path, TWO_POSTS[name], name)
    assert get_rows(result, "text", "author") == [("up", None), ("down", None)]
    assert result.dropped.is_empty()


@pytest.mark.parametrize("fields", TIMESTAMP_FIELDS, ids=str)
def test_timestamp_is_assembled_from_its_fields(tmp_path, fields):
    result = read_export(tmp_path, "a.json", [{"text": TEXT} | fields])
    assert get_rows(result, "created_at") == [("2024-01-31 14:30",)]


@pytest.mark.parametrize(
    "cell",
    [
        r"café up \U0001f680",
        r"caf\xe9 up \U0001f680",
        r"caf\xc3\xa9 up \xf0\x9f\x9a\x80",
        "['café', 'up', '🚀']",
    ],
)
def test_python_escapes_and_token_lists_are_decoded(tmp_path, cell):
    assert get_rows(read_sample(tmp_path, format_csv({"text": cell}), "a.csv"), "text") == [("café up 🚀",)]


def test_parquet_lists_of_tokens_and_class_indices_are_decoded(tmp_path):
    labels = {"_type": "List", "feature": {"_type": "ClassLabel", "names": ["negative", "positive"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": {"labels": labels}}})}
    pl.DataFrame({"text": [["not", "bad"]], "labels": [[1]]}).write_parquet(
        content := io.BytesIO(), metadata=metadata
    )
    assert get_rows(read_sample(tmp_path, content.getvalue(), "a.parquet")) == [("not bad", "positive")]


@pytest.mark.parametrize(
    "fields",
    [
        {"entities": {"sentiment": {"basic": "Bullish"}}, "symbols": [{"symbol": "SOL"}]},
        {"entities": [{"type": "ORG"}], "symbols": ["SOL"]},
    ],
)
@pytest.mark.parametrize("label_key", ["label", "sentiment"])
def test_user_label_overrides_stocktwits_tag(tmp_path, fields, label_key):
    message = {"body": TEXT, "user": {"id": 42}, label_key: "negative"} | fields
    assert get_rows(read_export(tmp_path, "a.json", [message]), "label", "asset") == [("negative", "SOL")]
