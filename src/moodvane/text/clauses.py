"""Selection of the clauses about a target, for models that were trained without targets."""

import re

from moodvane.posts.targets import Target, find_mentions, mark_target
from moodvane.text.tokenization.stop_words import get_stop_words

_STOP_WORDS = get_stop_words("en")
_CONJUNCTIONS = ("but", "while", "whereas", "although", "though", "however", "ama", "fakat", "ancak")
_CLAUSE_BOUNDARY = re.compile(
    r"(?<=[;,.!?…])\s++|\n|\s[-–—|]++\s"
    rf"|\s(?=(?:{'|'.join(_CONJUNCTIONS)})\s)",
    re.IGNORECASE,
)
_CASHTAG = re.compile(r"(?<!\w)\$[^\W\d_]\w*")
_WORD = re.compile(r"[^\W\d_]+")


def extract_clauses(text: str, target: Target | None) -> str:
    """Return the clauses of `text` about `target`.

    A clause is about `target` if it mentions it, or follows such a clause without naming a new subject.
    Return the whole text if no clause has more than the mention, as in `To the moon! $BTC`, or if `target`
    is None.
    """
    if not target or not find_mentions(text, target):
        return text
    clauses, selected_clauses, is_selected = _CLAUSE_BOUNDARY.split(text), [], False
    for clause in clauses:
        is_selected = bool(find_mentions(clause, target)) or (is_selected and not _has_new_subject(clause))
        if is_selected:
            selected_clauses.append(clause)
    selection = " ".join(selected_clauses)
    has_content = _WORD.search(_CASHTAG.sub("", mark_target(selection, target)))
    return selection if has_content and len(selected_clauses) < len(clauses) else text


def _has_new_subject(clause: str) -> bool:
    """Detect a cashtag, or a first word that is no stop word and is capitalized or follows a conjunction."""
    if _CASHTAG.search(clause):
        return True
    words = _WORD.findall(clause)
    has_conjunction = len(words) > 1 and words[0].lower() in _CONJUNCTIONS
    first_word = words[has_conjunction] if words else ""
    return first_word.lower() not in _STOP_WORDS and (
        has_conjunction or first_word.istitle() or first_word.isupper()
    )
