"""Language identification (English, Turkish or other) from function words and characters.

Posts are too short for a finer model: ambiguous posts get null, and results are meant to be aggregated.
"""

import polars as pl

from moodvane.settings.choices import Language

# Each word is frequent in its language group and rare in the others.
_FUNCTION_WORDS = {
    "en": """the and to of is it for you that this with my have are not but just be we they from will your
        what about has can if how all when out up like get now more good new why who been would there their
        our after its had were he she his than going really very still today love thanks much don't i'm it's
        can't at by as or some time day think know back should these into over says""",
    "tr": """bir ve bu için icin çok cok ama gibi daha değil degil ile kadar var yok sonra olarak olan diye
        bile şey sey hiç hic iyi kötü kotu güzel guzel nasıl nasil neden zaten artık artik şimdi simdi bugün
        bugun yine böyle boyle öyle oyle oldu olur olsun göre gore bana beni benim biz siz hep sadece yani
        çünkü cunku veya ise bence bunu buna tüm bütün ki mı mü gerçekten gercekten harika berbat hisse""",
    "other": """und ist nicht das ich ein eine mit auf für sich auch aber wir sehr der zu von wird heute
        que los las del por para una pero muy como está más el es y esto hoy con
        les est pas une je pour dans qui sur avec très c'est et des du nous vous le la ce
        não uma com muito você mais isso em os é che di non per sono della questo molto il
        het een niet ik voor zijn ook maar yang dan ini itu tidak dengan untuk saya
        nie jest się och att är inte""",
}
_LEXICON = {word: language for language, words in _FUNCTION_WORDS.items() for word in words.split()}
_NON_PROSE_PATTERN = r"https?://\S+|www\.\S+|[@#$]\w+"
_TURKISH_PATTERN = r"[ğış]|[iuü]yor"
_NON_LATIN_PATTERN = r"[\p{L}--\p{Latin}--\p{Common}]"
_BATCH_SIZE = 100_000
_SAMPLE_SIZE = 20_000


def detect_languages(texts: pl.Series) -> pl.Series:
    """Return the language of each text: "en", "tr", "other", or null if it is undetermined."""
    frame = texts.cast(pl.String).to_frame("text")
    results = [_detect_batch(batch) for batch in frame.iter_slices(_BATCH_SIZE)]
    return pl.concat(results) if results else pl.Series("language", [], pl.String)


def detect_main_language(texts: pl.Series) -> Language:
    """Return the more frequent of English and Turkish in a systematic sample of `texts`."""
    languages = detect_languages(texts.gather_every(len(texts) // _SAMPLE_SIZE + 1))
    return "tr" if (languages == "tr").sum() > (languages == "en").sum() else "en"


def _detect_batch(frame: pl.DataFrame) -> pl.Series:
    text, words = pl.col("text"), pl.col("words")
    english_score, turkish_score, other_score = (pl.col(language) for language in _FUNCTION_WORDS)
    word_language = pl.element().replace_strict(
        _LEXICON, default=None, return_dtype=pl.Enum(list(_FUNCTION_WORDS))
    )
    return (
        frame.lazy()
        .select(text.str.head(400).str.replace_all(_NON_PROSE_PATTERN, " ").str.to_lowercase())
        .with_columns(words=text.str.extract_all(r"[\p{L}']+").list.eval(word_language).list.drop_nulls())
        .with_columns(**{name: words.list.eval(pl.element() == name).list.sum() for name in _FUNCTION_WORDS})
        .with_columns(
            turkish_score + text.str.count_matches(_TURKISH_PATTERN),
            other_score + text.str.count_matches(_NON_LATIN_PATTERN) // 4,
        )
        .select(
            language=pl.when(other_score > pl.max_horizontal(english_score, turkish_score, 1))
            .then(pl.lit("other"))
            .when(turkish_score > pl.max_horizontal(english_score, other_score))
            .then(pl.lit("tr"))
            .when(english_score > pl.max_horizontal(turkish_score, other_score))
            .then(pl.lit("en"))
        )
        .collect()
        .to_series()
    )
