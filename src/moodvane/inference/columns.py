"""The names of per-class columns and keys. A class may have any name, including that of another column."""

from collections.abc import Collection, Sequence

PREDICTION_COLUMNS = ("label", "score", "supported", "truncated")


def get_probability_columns(
    labels: Sequence[str], other_columns: Collection[str] = PREDICTION_COLUMNS
) -> list[str]:
    """Return a column name for each class: its own, with the prefix `probability_` if that is taken."""
    return prefix_reserved_names(labels, other_columns, "probability_")


def prefix_reserved_names(labels: Sequence[str], reserved_names: Collection[str], prefix: str) -> list[str]:
    """Return `labels`, with `prefix` prepended to each of `reserved_names` until it is unique."""
    taken_names, names = {*reserved_names, *labels}, []
    for label in labels:
        name = label
        while label in reserved_names and name in taken_names:
            name = prefix + name
        taken_names.add(name)
        names.append(name)
    return names
