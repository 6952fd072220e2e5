"""Binary trees over a post's tokens: the supplied parse, or else balanced trees over its clauses."""

from collections.abc import Callable, Sequence

from moodvane.settings.choices import Language
from moodvane.text.tokenization.bracketed_parses import CLOSE, OPEN
from moodvane.text.tokenization.segmentation import CLAUSE, SegmentedText

Node = tuple[int, int, int]
"""`(left child, right child, height)`. Leaves are numbered 1, 2, ... and inner nodes -1, -2, ..."""
_JoinNodes = Callable[[int, int], int]


def build_tree(segmented: SegmentedText, length: int, language: Language) -> list[Node]:
    """Return the inner nodes over the first `length` tokens, children before parents and the root last."""
    nodes: list[Node] = []

    def join_nodes(left: int, right: int) -> int:
        height = max(nodes[-child - 1][2] if child < 0 else 0 for child in (left, right))
        nodes.append((left, right, height + 1))
        return -len(nodes)

    if segmented.parse is not None:
        _binarize_parse(segmented.parse, length, language, join_nodes)
    elif clauses := segmented.get_spans(CLAUSE, length):
        _build_balanced_tree(
            [
                _build_balanced_tree(range(clause.start + 1, clause.stop + 1), join_nodes)
                for clause in clauses
            ],
            join_nodes,
        )
    return nodes


def _build_balanced_tree(subtrees: Sequence[int], join_nodes: _JoinNodes) -> int:
    if len(subtrees) == 1:
        return subtrees[0]
    middle = (len(subtrees) + 1) // 2
    return join_nodes(
        _build_balanced_tree(subtrees[:middle], join_nodes),
        _build_balanced_tree(subtrees[middle:], join_nodes),
    )


def _binarize_parse(
    parse: Sequence[str | int], length: int, language: Language, join_nodes: _JoinNodes
) -> None:
    """Binarize a supplied parse, pruning removed or truncated leaves and collapsing unary phrases."""
    phrases: list[list[int]] = [[]]
    leaf_count = 0
    for item in parse:
        if item == OPEN:
            phrases.append([])
        elif item == CLOSE:
            if children := phrases.pop():
                phrases[-1].append(_binarize_phrase(children, language, join_nodes))
        elif leaves := range(leaf_count + 1, min(leaf_count + int(item), length) + 1):
            phrases[-1].append(_build_balanced_tree(leaves, join_nodes))
            leaf_count = leaves[-1]


def _binarize_phrase(children: list[int], language: Language, join_nodes: _JoinNodes) -> int:
    """Binarize a phrase: right-branching in English, left-branching in head-final Turkish."""
    root, *siblings = children if language == "tr" else children[::-1]
    for child in siblings:
        root = join_nodes(root, child) if language == "tr" else join_nodes(child, root)
    return root
