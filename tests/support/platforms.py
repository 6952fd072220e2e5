"""Local fakes of the X, Mastodon and Bluesky APIs, with synthetic posts and error injection."""

import html
import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from moodvane.collection.store import scan_collected
from moodvane.settings.collect import CollectSettings

TOKEN = "made-up-token-4711"
DID = "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa"
CID = "bafyreidfayvfuwqa7qlnopdjiqrxzs6blmoeu4rujcjtnci5beludirz2a"
SUBSCRIBE_METHOD = "network.bsky.jetstream.subscribeEvents"
TEN_MINUTES = timedelta(minutes=10)


def generate_texts(count, word="#btc"):
    return [f"{word} post {number}" for number in range(count)]


def read_collected(directory):
    return scan_collected(directory).collect()


def read_stored_ids(directory):
    """Return the sorted id of every stored row, including duplicates."""
    return sorted(read_collected(directory)["id"])


def get_ids(posts, source):
    return sorted(post.ids[source] for post in posts)


@dataclass
class Post:
    text: str
    timestamp: datetime
    language: str | None = "en"
    repost: bool = False
    deleted_at: datetime | None = None
    record_overrides: dict = field(default_factory=dict)
    edit_of: Post | None = None
    did: str = DID

    @property
    def milliseconds(self):
        return int(self.timestamp.timestamp() * 1000)

    @property
    def ids(self):
        return {
            "x": str(((self.milliseconds - 1288834974657) << 22) + 7),
            "mastodon": f"https://elsewhere.example/users/ayse/statuses/{self.milliseconds}",
            "bluesky": f"at://{self.did}/app.bsky.feed.post/{self.milliseconds}",
        }

    @property
    def local_id(self):
        return (self.milliseconds << 16) + 7


@dataclass
class Platforms:
    """One set of posts, served by all three platforms.

    `injected_errors` has one entry per upcoming request: an HTTP status, "drop", "empty", "hang" or None.
    """

    posts: list = field(default_factory=list)
    injected_errors: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    is_hanging: threading.Event = field(default_factory=threading.Event)
    is_closing: threading.Event = field(default_factory=threading.Event)
    address: str = ""
    stream: str = ""
    field_noun: str = "post"
    """The noun in X's field names: "post" in its specification, and "tweet" in its guides."""
    hashtag_feeds: str = "public"
    billed_count: int = 0
    account_events: list = field(default_factory=list)
    """Bluesky's account events, as (timestamp, DID, status). The status of an active account is None."""

    def publish_posts(self, texts, ago=timedelta(0), **details):
        """Add posts one millisecond apart, the last of them `ago` before now."""
        time.sleep(len(texts) / 1000 + 0.002 if not ago else 0)
        last_time = datetime.now(UTC) - ago
        new_posts = [
            Post(text, last_time - timedelta(milliseconds=len(texts) - index), **details)
            for index, text in enumerate(texts)
        ]
        self.posts += new_posts
        return new_posts

    def build_params(self, *sources, **overrides):
        """Build the `collect` section with every URL set to these servers."""
        return {"sources": list(sources), "terms": ["#btc"], "patience": 30} | overrides | {
            "x": {"address": self.address, **overrides.get("x", {})},
            "mastodon": {"address": self.address, **overrides.get("mastodon", {})},
            "bluesky": {"address": self.address, "stream": self.stream},
        }  # fmt: skip

    def build_settings(self, *sources, **overrides):
        return CollectSettings(**self.build_params(*sources, **overrides))

    def pop_injected_error(self):
        return self.injected_errors.pop(0) if self.injected_errors else None

    def list_visible_posts(self):
        return sorted(
            (post for post in self.posts if not post.deleted_at),
            key=lambda post: post.timestamp,
            reverse=True,
        )

    def block_until_closed(self):
        self.is_hanging.set()
        self.is_closing.wait()


def search_x_posts(platforms, query, archive, empty):
    lower_id, upper_id, page_size = (
        int(query["since_id"]),
        int(query.get("until_id", 2**63)),
        int(query["max_results"]),
    )
    stale = not archive and lower_id < int(Post("", datetime.now(UTC) - timedelta(days=7)).ids["x"])
    if stale or not 10 <= page_size <= (500 if archive else 100) or {"start_time", "end_time"} & set(query):
        return 400, {"title": "Invalid Request"}
    terms, _, operators = query["query"][1:].partition(") ")
    matches = [
        post
        for post in platforms.list_visible_posts()
        if lower_id < int(post.ids["x"]) < upper_id
        and any(term.strip('"') in post.text.lower() for term in terms.split(" OR "))
        and not (post.repost and "-is:retweet" in operators)
        and ("lang:" not in operators or f"lang:{post.language}" in operators)
    ]
    offset = int(query.get("pagination_token", 0))
    page = [] if empty else matches[offset : offset + page_size]
    meta = {"result_count": len(page)}
    if offset + len(page) < len(matches):
        meta["next_token"] = str(offset + len(page))
    platforms.billed_count += len(page)
    return 200, {"meta": meta} | (
        {"data": [serialize_x_post(post, platforms.field_noun) for post in page]} if page else {}
    )


def serialize_x_post(post, field_noun="post"):
    text = html.escape(post.text, quote=False)
    note = {f"note_{field_noun}": {"text": text}} if len(text) > 280 else {}
    fields = {
        "created_at": post.timestamp.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
        "lang": post.language,
        "author_id": "12",
        f"edit_history_{field_noun}_ids": [version.ids["x"] for version in (post.edit_of, post) if version],
    }
    return {"id": post.ids["x"], "text": text[:280], **fields, **note}


def look_up_x_posts(platforms, ids):
    visible_posts = {post.ids["x"]: post for post in platforms.list_visible_posts()}
    problem = {"type": "https://api.twitter.com/2/problems/resource-not-found", "resource_type": "tweet"}
    problem |= {"title": "Not Found Error", "detail": "Could not find it."}
    errors = [
        problem | {"resource_id": post_id, "value": post_id}
        for post_id in ids
        if post_id not in visible_posts
    ]
    return 200 if len(ids) <= 100 else 400, {
        "data": [serialize_x_post(visible_posts[post_id]) for post_id in ids if post_id in visible_posts],
        "errors": errors,
    }


def serialize_status(post):
    return {
        "id": str(post.local_id),
        "uri": post.ids["mastodon"],
        "created_at": post.timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "content": f"<p>{html.escape(post.text)}</p>",
        "language": post.language,
        "account": {"id": "12", "acct": "ayse@elsewhere.example"},
        "reblog": {"id": "1", "content": "<p>first</p>"} if post.repost else None,
    }


def describe_instance(platforms):
    access = {"hashtag_feeds": dict.fromkeys(("local", "remote"), platforms.hashtag_feeds)}
    return {
        "version": "4.5.0",
        "api_versions": {"mastodon": 7},
        "configuration": {"timelines_access": access},
    }


def get_hashtag_timeline(platforms, tag, query):
    lower_id, upper_id = int(query.get("since_id", 0)), int(query.get("max_id", 2**63))
    matches = [
        post
        for post in platforms.list_visible_posts()
        if lower_id < post.local_id < upper_id and f"#{tag}" in post.text.lower()
    ]
    return 200, [serialize_status(post) for post in matches[: min(int(query["limit"]), 40)]]


def get_post_views(platforms, uris):
    views = [
        {"uri": post.ids["bluesky"], "cid": CID, "author": {"did": DID, "handle": "ayse.example.com"}}
        | {"record": serialize_bluesky_record(post), "indexedAt": post.timestamp.isoformat()}
        for post in platforms.list_visible_posts()
        if post.ids["bluesky"] in uris
    ]
    return 200 if len(uris) <= 25 else 400, {"posts": views}


def serialize_bluesky_record(post):
    languages = {"langs": [post.language]} if post.language else {}
    return (
        {"$type": "app.bsky.feed.post", "text": post.text, "createdAt": post.timestamp.isoformat()}
        | languages
        | post.record_overrides
    )


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        platforms, url = self.server.platforms, urlsplit(self.path)
        path, query_lists = url.path.rstrip("/"), parse_qs(url.query)
        query = {name: values[0] for name, values in query_lists.items()}
        if path.endswith("/instance"):
            return self.send_json(200, describe_instance(platforms))
        platforms.requests.append((path, query, time.time()))
        injected_error = platforms.pop_injected_error()
        if injected_error == "hang":
            return platforms.block_until_closed()
        if injected_error == "drop":
            return self.send_json(200, {"data": "truncated"}, missing_bytes=100)
        if path.startswith("/2/") and self.headers["Authorization"] != f"Bearer {TOKEN}":
            injected_error = 401
        if isinstance(injected_error, int):
            return self.send_json(injected_error, {"error": "Injected"})
        if path.startswith("/2/tweets/search/"):
            return self.send_json(
                *search_x_posts(platforms, query, path.endswith("all"), injected_error == "empty")
            )
        if path == "/2/tweets":
            return self.send_json(*look_up_x_posts(platforms, query["ids"].split(",")))
        if path.startswith("/api/v1/timelines/tag/"):
            return self.send_json(*get_hashtag_timeline(platforms, unquote(path.rpartition("/")[2]), query))
        if path == "/api/v1/statuses" and len(query_lists["id[]"]) <= 20:
            return self.send_json(
                200,
                [
                    serialize_status(post)
                    for post in platforms.list_visible_posts()
                    if str(post.local_id) in query_lists["id[]"]
                ],
            )
        if path == "/xrpc/app.bsky.feed.getPosts":
            return self.send_json(*get_post_views(platforms, query_lists["uris"]))
        return self.send_json(404, {"error": "Not found"})

    def send_json(self, code, body, missing_bytes=0):
        content = json.dumps(body).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content) + missing_bytes))
        if code == 429:
            reset = int(time.time()) + 30
            self.send_header("x-rate-limit-reset", str(reset))
            self.send_header("ratelimit-reset", str(reset))
            self.send_header("X-RateLimit-Reset", datetime.fromtimestamp(reset, UTC).isoformat())
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def encode_frame(kind, **payload):
    return json.dumps({"$type": "message", "payload": {"$type": f"{SUBSCRIBE_METHOD}#{kind}", **payload}})


def encode_commit(post, timestamp):
    deleted = timestamp == post.deleted_at
    change = (
        {"operation": "delete"}
        if deleted
        else {"operation": "create", "cid": CID, "record": serialize_bluesky_record(post)}
    )
    location = {
        "did": post.did,
        "collection": "app.bsky.feed.post",
        "rkey": str(post.milliseconds),
        "rev": "3kaaaaaaaaaa2",
    }
    return encode_frame(
        "commit", seq=round(timestamp.timestamp() * 1e6), time=timestamp.isoformat(), **location, **change
    )


def encode_account_event(timestamp, did, status):
    """Encode `#account` of the lexicon network/bsky/jetstream/subscribeEvents.json."""
    event = {"did": did, "seq": round(timestamp.timestamp() * 1e6), "time": timestamp.isoformat()}
    return encode_frame("account", **event, account=event | {"active": status is None, "status": status})


def create_jetstream_server(platforms):
    """Create a Jetstream fake. Sequence numbers are microseconds, so both cursor kinds are equivalent."""

    def process_handshake(connection, request):
        if not request.path.startswith(f"/xrpc/{SUBSCRIBE_METHOD}?"):
            return connection.respond(404, "No compression here")
        platforms.requests.append((SUBSCRIBE_METHOD, request.path, time.time()))
        connection.injected_error = platforms.pop_injected_error()
        if not isinstance(connection.injected_error, int):
            return None
        response = connection.respond(connection.injected_error, "Injected")
        response.headers["ratelimit-reset"] = str(int(time.time()) + 30)
        return response

    def replay_events(connection):
        query = parse_qs(urlsplit(connection.request.path).query)
        cursor = int(query["cursor"][0])
        posts = [post for post in platforms.posts if not post.repost]  # Reposts are another collection.
        live_post = Post("An unrelated live post.", datetime.now(UTC))
        events = [
            (timestamp, encode_commit(post, timestamp))
            for post in [*posts, live_post]
            for timestamp in (post.timestamp, post.deleted_at)
            if timestamp
        ]
        if "account" in query.get("kinds", ["account"]):  # `collections` does not filter these.
            events += [(event[0], encode_account_event(*event)) for event in platforms.account_events]
        events = sorted(
            (event for event in events if round(event[0].timestamp() * 1e6) >= cursor),
            key=lambda event: event[0],
        )
        with suppress(ConnectionClosed):
            if cursor < (time.time() - 36 * 3600) * 1e6:
                connection.send(encode_frame("info", name="OutdatedCursor"))
            for index, (_, frame) in enumerate(events):
                if index == len(events) // 2 and connection.injected_error == "drop":
                    return connection.close(1011)
                if index == len(events) // 2 and connection.injected_error == "hang":
                    return platforms.block_until_closed()
                connection.send(frame)
            connection.recv()
        return None

    return serve(
        replay_events, "127.0.0.1", 0, process_request=process_handshake, subprotocols=["xrpc.v1.json"]
    )


@contextmanager
def run_platforms():
    platforms = Platforms()
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server,
        create_jetstream_server(platforms) as stream,
    ):
        http_server.platforms = platforms
        platforms.address = f"http://127.0.0.1:{http_server.server_port}"
        platforms.stream = f"ws://127.0.0.1:{stream.socket.getsockname()[1]}"
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        threading.Thread(target=stream.serve_forever, daemon=True).start()
        try:
            yield platforms
        finally:
            platforms.is_closing.set()
            http_server.shutdown()
