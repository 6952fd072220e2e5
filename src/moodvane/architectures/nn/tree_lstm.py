"""Binary tree LSTMs, computed level by level over all nodes of a batch.

In each post, node 0 is a null node, nodes 1..T are the leaves, and the internal nodes follow. The nodes of
all posts are the rows of one state matrix, and each level computes only its own rows. The size of a level
depends on the data, so with static shapes an iteration computes one node of each post instead.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from keras import KerasTensor, layers, ops

from moodvane.architectures.nn.sequence import Tensor
from moodvane.architectures.nn.static_shapes import STATIC_SHAPES, run_static_loop


class _Nodes(NamedTuple):
    """The internal nodes of a batch, as row indices of the state matrix."""

    parent: Tensor
    left: Tensor
    right: Tensor
    height: Tensor

    def select_level(self, height: Tensor) -> _Nodes:
        indices = ops.nonzero(ops.equal(self.height, height))[0]
        return _Nodes(*(_gather_rows(field, indices) for field in self))

    def get_children(self) -> Tensor:
        """Return the left, then the right children, for one gather: each has a full-matrix gradient."""
        return ops.concatenate([self.left, self.right])


class TreeLSTM(layers.Layer):
    """The S-LSTM (Zhu et al. 2015). `bidirectional` adds Teng & Zhang's (2017) head words and top-down pass.

    Returns the hidden states `root_up` and `leaves_up`, and also `root_down` and `leaves_down` if
    `bidirectional`.
    """

    def __init__(self, units: int, bidirectional: bool = False) -> None:
        super().__init__(dtype="float32")
        self.units, self.bidirectional = units, bidirectional

    def build(self, embeddings_shape: tuple[int, ...]) -> None:
        width, units = embeddings_shape[-1], self.units
        self.leaf = _build_dense(width, 3 * units)
        self.up_from_h = _build_dense(2 * units, 5 * units)
        self.up_from_c = _build_dense(2 * units, 3 * units, bias=False)
        self.up_peephole = _build_dense(units, units, bias=False)
        if self.bidirectional:
            self.head_gate = _build_dense(2 * width, width)
            self.up_from_head = _build_dense(width, 5 * units, bias=False)
            self.down_from_head = _build_dense(width, 4 * units)
            self.down_from_h = [_build_dense(units, 4 * units, bias=False) for _ in range(2)]
            self.down_from_c = [_build_dense(units, 2 * units, bias=False) for _ in range(2)]
            self.down_peephole = _build_dense(units, units, bias=False)

    def compute_output_spec(self, embeddings: Tensor, tree: list[Tensor]) -> dict[str, Tensor]:
        shapes = {"root": (None, self.units), "leaves": (*embeddings.shape[:2], self.units)}
        directions = ("up", "down") if self.bidirectional else ("up",)
        return {
            f"{node_type}_{direction}": KerasTensor(shape)
            for node_type, shape in shapes.items()
            for direction in directions
        }

    def call(self, embeddings: Tensor, tree: list[Tensor]) -> dict[str, Tensor]:
        left, right, height, root = tree
        batch_size, length, width = ops.shape(embeddings)
        internal_count = ops.shape(left)[1]
        offsets = ops.arange(batch_size, dtype="int32")[:, None] * (1 + length + internal_count)
        leaves = offsets + 1 + ops.arange(length, dtype="int32")
        parent = offsets + 1 + length + ops.arange(internal_count, dtype="int32")
        nodes = _Nodes(
            *(ops.reshape(rows, (-1,)) for rows in (parent, offsets + left, offsets + right, height))
        )
        roots = (offsets + root)[:, 0]
        iterate = partial(_iterate_nodes, batch_size) if STATIC_SHAPES.get() else _iterate_levels

        leaf_states = self._compute_leaves(ops.reshape(embeddings, (-1, width)))
        up = ops.zeros((batch_size * (1 + length + internal_count), leaf_states.shape[1]))
        up = iterate(
            nodes, _scatter_rows(up, ops.reshape(leaves, (-1,)), leaf_states), self._propagate_up, upward=True
        )
        passes = {"up": up}
        if self.bidirectional:
            from_heads = self.down_from_head(up[:, 2 * self.units :])
            down = _scatter_rows(
                ops.zeros_like(up[:, : 2 * self.units]),
                roots,
                self._compute_child(_gather_rows(from_heads, roots)),
            )
            passes["down"] = iterate(
                nodes,
                down,
                lambda states, level: self._propagate_down(states, level, from_heads),
                upward=False,
            )
        return {
            f"{node_type}_{direction}": _gather_rows(states[:, : self.units], rows)
            for direction, states in passes.items()
            for node_type, rows in (("root", roots), ("leaves", leaves))
        }

    def _compute_leaves(self, embeddings: Tensor) -> Tensor:
        """Compute the bottom-up leaf states: [h; c], followed by the head vector if bidirectional."""
        i, g, o = ops.split(self.leaf(embeddings), 3, axis=1)
        c = ops.sigmoid(i) * ops.tanh(g)
        return ops.concatenate(
            [ops.sigmoid(o) * ops.tanh(c), c, *([embeddings] if self.bidirectional else [])], axis=1
        )

    def _propagate_up(self, states: Tensor, level: _Nodes) -> Tensor:
        units = self.units
        left, right = ops.split(_gather_rows(states, level.get_children()), 2)
        c_left, c_right = left[:, units : 2 * units], right[:, units : 2 * units]
        gates = self.up_from_h(ops.concatenate([left[:, :units], right[:, :units]], axis=1))
        gates += ops.pad(self.up_from_c(ops.concatenate([c_left, c_right], axis=1)), [[0, 0], [0, 2 * units]])
        head = []
        if self.bidirectional:
            x_left, x_right = left[:, 2 * units :], right[:, 2 * units :]
            z = ops.sigmoid(self.head_gate(ops.concatenate([x_left, x_right], axis=1)))
            head = [z * x_left + (1 - z) * x_right]
            gates += self.up_from_head(head[0])
        i, f_left, f_right, g, o = ops.split(gates, 5, axis=1)
        c = ops.sigmoid(f_left) * c_left + ops.sigmoid(f_right) * c_right + ops.sigmoid(i) * ops.tanh(g)
        h = ops.sigmoid(o + self.up_peephole(c)) * ops.tanh(c)
        return _scatter_rows(states, level.parent, ops.concatenate([h, c, *head], axis=1))

    def _propagate_down(self, states: Tensor, level: _Nodes, from_heads: Tensor) -> Tensor:
        h, c = ops.split(_gather_rows(states, level.parent), 2, axis=1)
        children = []
        for child_index, from_head in enumerate(ops.split(_gather_rows(from_heads, level.get_children()), 2)):
            gates = from_head + self.down_from_h[child_index](h)
            gates += ops.pad(self.down_from_c[child_index](c), [[0, 0], [0, 2 * self.units]])
            children.append(self._compute_child(gates, c))
        return _scatter_rows(states, level.get_children(), ops.concatenate(children))

    def _compute_child(self, gates: Tensor, parent_c: Tensor = 0.0) -> Tensor:
        i, f, g, o = ops.split(gates, 4, axis=1)
        c = ops.sigmoid(f) * parent_c + ops.sigmoid(i) * ops.tanh(g)
        return ops.concatenate([ops.sigmoid(o + self.down_peephole(c)) * ops.tanh(c), c], axis=1)


def _iterate_levels(
    nodes: _Nodes, states: Tensor, update: Callable[[Tensor, _Nodes], Tensor], upward: bool
) -> Tensor:
    max_height = ops.max(nodes.height)

    def update_level(level_index: Tensor, level_states: Tensor) -> tuple[Tensor, Tensor]:
        return level_index + 1, update(
            level_states, nodes.select_level(level_index + 1 if upward else max_height - level_index)
        )

    return ops.while_loop(lambda level_index, _: level_index < max_height, update_level, (0, states))[1]


def _iterate_nodes(
    batch_size: int, nodes: _Nodes, states: Tensor, update: Callable[[Tensor, _Nodes], Tensor], upward: bool
) -> Tensor:
    """Update one internal node of every post per iteration. A post's children precede their parents."""
    # A padding node becomes its own child, so that the top-down pass does not overwrite the null node.
    left, right = (ops.where(nodes.height > 0, child, nodes.parent) for child in (nodes.left, nodes.right))
    fields = [ops.reshape(field, (batch_size, -1)) for field in nodes._replace(left=left, right=right)]
    node_count = fields[0].shape[1]

    def update_nodes(index: Tensor, current_states: Tensor) -> Tensor:
        column = index if upward else node_count - 1 - index
        return update(current_states, _Nodes(*(ops.take(field, column, axis=1) for field in fields)))

    return run_static_loop(node_count, update_nodes, states)


def _gather_rows(matrix: Tensor, rows: Tensor) -> Tensor:
    return ops.take(matrix, rows, axis=0)


def _scatter_rows(matrix: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    return ops.scatter_update(matrix, rows[:, None], values)


def _build_dense(inputs: int, outputs: int, bias: bool = True) -> layers.Dense:
    layer = layers.Dense(outputs, use_bias=bias, dtype="float32")
    layer.build((None, inputs))
    return layer
