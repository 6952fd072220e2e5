"""Assignment of posts to assets, and ticker normalization."""

from collections.abc import Mapping

import polars as pl

from moodvane.posts.term_matching import expand_patterns, find_matches
from moodvane.settings.choices import Language
from moodvane.settings.indicator import AssetTerms, IndicatorSettings

# The coins among the hashtags of the CGWELSTM paper's Turkish crypto tweets.
COINS = {
    "AVAX": AssetTerms(
        include=["avax", "#avalanche"], exclude=["colorado", "hockey", "nhl", "ski", "skiing", "snow"]
    ),
    "BITCI": AssetTerms(include=["bitci", "bitcicoin"]),
    "BTC": AssetTerms(
        include=["btc", "bitcoin", "bitcoins"], exclude=["bitcoin cash", "bitcoin gold", "bitcoin sv"]
    ),
    "CHZ": AssetTerms(include=["chz", "chiliz"]),
    "ETH": AssetTerms(include=["eth", "ethereum"], exclude=["ethereum classic", "eth zurich"]),
    "SOL": AssetTerms(include=["solana"], exclude=["solana beach"]),
    "XRP": AssetTerms(include=["xrp", "#ripple"]),
}

# Turkish case suffixes, which are often written without the apostrophe: "bitcoinin", "solanada".
_TURKISH_SUFFIXES = "a e i u ya ye yi yu in un nin nun da de ta te dan den tan ten la le yla yle lar ler"
_MIN_STEM_LENGTH = 6
DECLARED_ASSET_PATTERN = r"[^,;|$#\s][^,;|$#]*"
"""Matches each name in a value of the `asset` column."""


class AssetMatcher:
    """Assigns assets to posts from their `asset` column, or else from cashtags and names in the text."""

    def __init__(self, settings: IndicatorSettings, language: Language) -> None:
        self._any_cashtag = settings.any_cashtag
        self._asset_terms = get_asset_terms(settings)
        rows = []
        for ticker, terms in self._asset_terms.items():
            cashtags = [f"${ticker}{currency}" for currency in ("", "USD", "USDT")]
            names = terms.include + (_inflect_names(terms.include) if language == "tr" else [])
            for role, role_terms in (("cashtag", cashtags), ("name", names), ("exclude", terms.exclude)):
                rows += [(term, ticker, role) for term in role_terms]
        self._patterns = expand_patterns(pl.DataFrame(rows, ["term", "asset", "role"], orient="row"))

    def assign_assets(self, declared_assets: pl.Series, normalized_texts: pl.Series) -> pl.DataFrame:
        """Return the distinct pairs of a post's index `row` and `asset`. Declared assets take precedence.

        `patterns` lists the normalized terms by which the text mentions the asset, and `asset_count` is the
        number of assets that the post declares or mentions.
        """
        posts = pl.DataFrame({"declared": declared_assets, "text": normalized_texts}).with_row_index("row")
        declared = (
            posts.select("row", asset=pl.col("declared").str.extract_all(DECLARED_ASSET_PATTERN))
            .explode("asset")
            .with_columns(normalize_tickers(pl.col("asset"), self._asset_terms))
            .filter(pl.col("asset") != "")
        )
        is_declared = pl.col("is_declared")
        return (
            pl.concat([declared, self._find_mentions(normalized_texts)], how="diagonal")
            .group_by("row", "asset")
            .agg(patterns=pl.col("pattern").drop_nulls().unique(), is_declared=pl.col("pattern").has_nulls())
            .with_columns(asset_count=pl.len().over("row"))
            .filter(is_declared | ~is_declared.any().over("row"))
        )

    def _find_mentions(self, normalized_texts: pl.Series) -> pl.DataFrame:
        matches = find_matches(normalized_texts, self._patterns)
        exclusions = matches.filter(role="exclude")
        name_matches = matches.filter(role="name").join(exclusions, on=["row", "asset"], how="anti")
        mentions = pl.concat([matches.filter(role="cashtag"), name_matches]).select("row", "asset", "pattern")
        if not self._any_cashtag:
            return mentions
        cashtags = (
            normalized_texts.str.extract_all(r" \$[a-z][a-z0-9_.]*")
            .to_frame("asset")
            .with_row_index("row")
            .explode("asset")
            .filter(pl.col("asset").str.contains(r"^ \$([a-z]{1,6}(\.[a-c])?|[a-z]{2,4}\d{2,3})$"))
            .with_columns(normalize_tickers(pl.col("asset"), self._asset_terms), pattern="asset")
        )
        return pl.concat([mentions, cashtags])


def get_asset_terms(settings: IndicatorSettings) -> dict[str, AssetTerms]:
    """Return the terms of the built-in and configured assets by ticker. Configured ones take precedence."""
    return COINS | {name.lstrip("$#").upper(): terms for name, terms in settings.assets.items()}


def normalize_tickers(names: pl.Expr, asset_terms: Mapping[str, AssetTerms]) -> pl.Expr:
    """Map `names` to canonical tickers: `$btc`, `Bitcoin` and `BTCUSD` to BTC, and `BRK-B` to BRK.B."""
    aliases = {
        term.lstrip("$#").upper(): ticker for ticker, terms in asset_terms.items() for term in terms.include
    }
    aliases |= {ticker + currency: ticker for currency in ("USD", "") for ticker in asset_terms}
    return (
        names.str.normalize("NFKC")
        .str.strip_chars(" \t$#[]'\".")
        .str.to_uppercase()
        .str.replace_all("İ", "I", literal=True)
        .str.replace(r"^(.+?)(?:\.X|\.IS|[-/]USD|[-/]?USDT)$", "$1")
        .str.replace(r"-([A-C])$", ".$1")
        .replace(aliases)
    )


def _inflect_names(names: list[str]) -> list[str]:
    """Append each Turkish suffix. Short names are skipped: their inflections often collide with words."""
    stems = [name for name in names if len(name) >= _MIN_STEM_LENGTH]
    return [stem + suffix for stem in stems for suffix in _TURKISH_SUFFIXES.split()]
