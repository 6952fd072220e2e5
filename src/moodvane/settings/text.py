"""Settings of the preprocess and embed stages."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from moodvane.settings.base import Section

RecipeName = Literal["default", "cgwelstm", "acr-sa", "characters", "covid"]


class SplitSettings(Section):
    method: Literal["hash", "time", "kfold", "paper"] = "hash"
    """How posts are assigned to splits. Only `hash` can register a model."""
    validation: float = Field(0.1, gt=0, lt=0.5)
    """Fraction of posts in the validation split."""
    test: float = Field(0.1, gt=0, lt=0.5)
    """Fraction of posts in the test split."""
    folds: int = Field(10, ge=2)
    """Number of folds if `method` is `kfold`."""

    @property
    def fold_count(self) -> int:
        return self.folds if self.method == "kfold" else 1


class PreprocessSettings(Section):
    recipe: RecipeName = "default"
    """The text recipe of contenders that do not set their own."""
    split: SplitSettings = SplitSettings()
    sample: PositiveInt | None = None
    """Maximum number of labelled posts to use."""


class EmbedSettings(Section):
    method: Literal["word2vec", "fasttext", "glove", "pretrained", "random"] = "word2vec"
    """How the embedding matrix is initialized."""
    algorithm: Literal["skipgram", "cbow"] = "skipgram"
    """The training objective of word2vec and fastText."""
    dimensions: PositiveInt = 300
    """Embedding dimension. With `pretrained`, the file's dimension is used."""
    min_count: PositiveInt = 2
    """Minimum frequency of a vocabulary word. Rarer words map to the unknown token."""
    max_words: PositiveInt = 90_000
    """Maximum vocabulary size."""
    file: str | None = None
    """Path of the word vector file if `method` is `pretrained`."""

    @model_validator(mode="after")
    def _validate_pretrained_file(self) -> Self:
        if self.method == "pretrained" and not self.file:
            raise ValueError(
                f"`method: pretrained` requires `file`, the path of a word vector file; got {self.file!r}"
            )
        return self
