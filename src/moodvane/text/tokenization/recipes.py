"""Text recipes by name. Bundles store only the name, so a recipe's output must never change."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

from moodvane.settings.choices import Language
from moodvane.settings.text import RecipeName
from moodvane.text.tokenization import default_recipe, paper_recipes
from moodvane.text.tokenization.bracketed_parses import get_plain_text
from moodvane.text.tokenization.lexer import split_lexemes, strip_markup

LexemeRewriter = Callable[[str, str, Language], Sequence[str]]
LEXEME_REWRITERS: dict[RecipeName, LexemeRewriter] = {
    "default": default_recipe.rewrite_lexeme,
    "cgwelstm": paper_recipes.rewrite_cgwelstm,
    "acr-sa": paper_recipes.rewrite_acr_sa,
    "covid": paper_recipes.rewrite_covid,
}


class ChunkCache[Value](dict[str, Value]):
    """A bounded memoization cache for whitespace-delimited chunks, most of which recur."""

    MAX_SIZE = 200_000
    MAX_CHUNK_LENGTH = 22  # Excludes shortened URLs, which seldom recur.

    def __init__(self, compute_value: Callable[[str], Value]) -> None:
        self._compute_value = compute_value

    def __missing__(self, chunk: str) -> Value:
        value = self._compute_value(chunk)
        if len(chunk) <= self.MAX_CHUNK_LENGTH:
            if len(self) >= self.MAX_SIZE:
                self.clear()
            self[chunk] = value
        return value


@cache
def get_tokenizer(recipe: RecipeName, language: Language) -> Callable[[str], list[str]]:
    """Return a thread-safe function that tokenizes a raw post with `recipe`."""
    if recipe == "characters":
        return _tokenize_characters
    rewrite_lexeme = LEXEME_REWRITERS[recipe]
    tokenize_chunk = ChunkCache(
        lambda chunk: tuple(
            [token for kind, text in split_lexemes(chunk) for token in rewrite_lexeme(kind, text, language)]
        )
    ).__getitem__

    def tokenize_text(text: str) -> list[str]:
        return list(chain.from_iterable(map(tokenize_chunk, strip_markup(get_plain_text(text)).split())))

    return tokenize_text


def _tokenize_characters(text: str) -> list[str]:
    return list(get_plain_text(text).replace("\0", ""))
