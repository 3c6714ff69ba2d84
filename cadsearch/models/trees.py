"""Any library's trees as one table of nodes, and the scores that they give.

All the rows of a block go down a tree one level at a time, so that none waits for another's memory.
Indices are unsigned, which spares numba its test for negative ones.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cadsearch.arrays import POSITIVE, Floats, Indices, Mask, Matrix
from cadsearch.errors import InputError
from cadsearch.models.base import StandIns

LEAF = -1  # the children of a node that has none

_VERSIONS = 31  # of a row, as the bits of one number
_BLOCK = 256  # rows, which stay in the cache with one tree

Unsigned = NDArray[np.uint32]
Splits = tuple[NDArray[Any], NDArray[Any], Floats, Mask]


class Tree(NamedTuple):
    """A tree as arrays with one entry for each node, of which the first is the root.

    Only the leaves' values count. A row goes right when its value is above the node's threshold.
    """

    children: NDArray[Any]
    features: NDArray[Any]
    thresholds: Floats
    gap_goes_right: Mask
    values: Floats

    @property
    def splits(self) -> Splits:
        return self.children, self.features, self.thresholds, self.gap_goes_right

    @classmethod
    def from_scikit_learn(cls, tree: Any) -> "Tree":
        """A classifier's ``tree_``, with the probability of the positive class as its values."""
        children = np.c_[tree.children_left, tree.children_right]
        gap_goes_right = tree.missing_go_to_left == 0
        return cls(
            children, tree.feature, tree.threshold, gap_goes_right, tree.value[:, 0, POSITIVE]
        )


class Forest(NamedTuple):
    """The ``Formula`` of trees. ``link`` turns the sum of a row's leaves into its score."""

    roots: Indices
    nodes: Tree
    link: Callable[[Floats], Floats] = np.asarray

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> "Forest":
        sizes = [len(tree.values) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
        shifted = nodes.children + np.repeat(roots, sizes)[:, None]
        children = np.where(nodes.children == LEAF, LEAF, shifted).astype(np.int32)
        features = nodes.features.clip(0).astype(np.int32)
        return cls(roots, nodes._replace(children=children, features=features))

    @classmethod
    def of_full_trees(cls, features: NDArray[Any], thresholds: Floats, leaves: Floats) -> "Forest":
        """From one line for each tree, in which node n has the children 2n + 1 and 2n + 2."""
        trees, inner = features.shape
        size = 2 * inner + 1
        roots = size * np.arange(trees)
        children = np.full((trees, size, 2), LEAF, np.int32)
        children[:, :inner] = roots[:, None, None] + np.arange(1, size).reshape(-1, 2)
        at_leaves = (0, 0), (0, inner + 1)
        nodes = Tree(
            children=children.reshape(-1, 2),
            features=np.pad(features, at_leaves).astype(np.int32).ravel(),
            thresholds=np.pad(thresholds, at_leaves).ravel(),
            gap_goes_right=np.zeros(trees * size, bool),
            values=np.pad(leaves, ((0, 0), (inner, 0))).ravel(),
        )
        return cls(roots, nodes)

    def scores(self, rows: Matrix) -> Floats:
        return self.link(_sums(rows, self.roots, self.nodes.splits, self.nodes.values))

    def scores_with(self, rows: Matrix, stand_ins: StandIns) -> Floats:
        values, visits, features, bounds = stand_ins
        splits = self.nodes.splits
        detours = _detours(splits, values.min(axis=0), values.max(axis=0), features, bounds)
        others = values, visits, features, *stand_ins.variants
        return self.link(_sums_with(rows, others, detours, self.roots, splits, self.nodes.values))

    def scores_of_versions(self, rows: Matrix, columns: Indices, versions: Matrix) -> Floats:
        places = np.full(rows.shape[1], -1, np.int32)
        places[columns] = np.arange(len(columns))
        sums = []
        for first in range(0, len(versions), _VERSIONS):
            by_row = np.ascontiguousarray(versions[first : first + _VERSIONS].transpose(1, 2, 0))
            sums.append(
                _sums_of_versions(
                    rows, places, by_row, self.roots, self.nodes.splits, self.nodes.values
                ).T
            )
        return self.link(np.concatenate(sums))

    def steps(self) -> float:
        """The trees' number, times the mean depth of their leaves."""
        level = self.roots
        depths = []
        while len(level):
            children = self.nodes.children[level]
            is_leaf = children[:, 0] == LEAF
            depths.append(np.count_nonzero(is_leaf))
            level = children[~is_leaf].ravel()
        return len(self.roots) * float(np.arange(len(depths)) @ depths) / max(sum(depths), 1)

    def require_sound(self, width: int) -> None:
        """Refuse damaged trees, for rows of this width.

        The compiled code checks no bounds, and ends only because children follow their parent.
        """
        children, features, *others = self.nodes
        count = len(self.nodes.values)
        is_sound = (
            children.shape == (count, 2)
            and all(array.shape == (count,) for array in (features, *others))
            and ((features >= 0) & (features < width)).all()
            and ((self.roots >= 0) & (self.roots < count)).all()
            and (children < count).all()
            and ((children > np.arange(count)[:, None]) | (children[:, :1] == LEAF)).all()
        )
        if not is_sound:
            raise damaged_trees()


def damaged_trees() -> InputError:
    return InputError("The stored trees are damaged. Run the model's sweep again.")


@njit(cache=True, nogil=True, inline="always")
def side_of(value: float, threshold: float, gap_goes_right: bool) -> np.uint32:
    """0 for a value that goes left, and 1 for right."""
    return np.uint32((value > threshold) | (np.isnan(value) & gap_goes_right))


@njit(cache=True, nogil=True, inline="always")
def _descend(block: Matrix, root: int, splits: Splits, nodes: Unsigned, going: Unsigned) -> None:
    """Put each row's leaf into ``nodes``. ``going`` is room for the rows that have not arrived."""
    children, features, thresholds, gap_goes_right = splits
    for row in range(len(block)):
        nodes[row] = root
        going[row] = row
    count = len(block) if children[root, 0] != LEAF else 0
    while count:
        before = count
        count = 0
        for place in range(before):
            own = going[place]
            node = nodes[own]
            value = block[own, np.uint32(features[node])]
            child = np.uint32(
                children[node, side_of(value, thresholds[node], gap_goes_right[node])]
            )
            nodes[own] = child
            going[np.uint32(count)] = own
            count += children[child, 0] != LEAF


@njit(cache=True, nogil=True)
def _sums(rows: Matrix, roots: Indices, splits: Splits, values: Floats) -> Floats:
    sums = np.zeros(len(rows))
    leaves = np.empty(_BLOCK, np.uint32)
    going = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        for root in roots:
            _descend(block, root, splits, leaves, going)
            for row in range(len(block)):
                sums[start + row] += values[leaves[row]]
    return sums


@njit(cache=True, nogil=True)
def _detours(
    splits: Splits, lowest: Matrix, highest: Matrix, sources: Indices, bounds: Indices
) -> tuple[Unsigned, Unsigned]:
    """For each node, the variants that may leave the path to it, and where each first does so.

    Returns:
        Each node's range in a list of detours, and that list, of variants and where they go on.
    """
    children, features, thresholds, gap_goes_right = splits
    ranges = np.zeros((len(children), 2), np.uint32)
    detours = np.empty((len(children), 2), np.uint32)
    count = 0
    for node in np.flatnonzero(children[:, 0] != LEAF):
        column = features[node]
        first = bounds[sources[column]]
        choices = bounds[sources[column] + 1] - first
        begin = np.intp(ranges[node, 0])
        end = np.intp(ranges[node, 1])
        while count + 2 * (end - begin + choices) > len(detours):
            detours = np.concatenate((detours, detours))
        for side in range(2):
            ranges[children[node, side], 0] = count
            for earlier in range(begin, end):
                detours[count, 0] = detours[earlier, 0]
                detours[count, 1] = detours[earlier, 1]
                count += 1
            for choice in range(choices):
                low = side_of(lowest[choice, column], thresholds[node], gap_goes_right[node])
                high = side_of(highest[choice, column], thresholds[node], gap_goes_right[node])
                leaves_here = low != side or high != side
                for earlier in range(begin, end):
                    leaves_here &= detours[earlier, 0] != first + choice
                detours[count, 0] = first + choice
                detours[count, 1] = children[node, low] if low == high else node
                count += leaves_here
            ranges[children[node, side], 1] = count
    return ranges, detours


@njit(cache=True, nogil=True)
def _sums_with(
    rows: Matrix,
    stand_ins: tuple[Matrix, Indices, Indices, Indices, Indices],
    detours: tuple[Unsigned, Unsigned],
    roots: Indices,
    splits: Splits,
    values: Floats,
) -> Floats:
    """The sums of each row's variants, and last its own. Only a detour changes a tree's leaf."""
    others, visits, sources, changed, choices = stand_ins
    children, features, thresholds, gap_goes_right = splits
    ranges, listed = detours
    sums = np.zeros((len(rows), 1))
    changes = np.zeros((len(rows), len(changed) + 1))
    leaves = np.empty(_BLOCK, np.uint32)
    going = np.empty(_BLOCK * changes.shape[1], np.uint32)
    walks = np.empty((len(going), 3), np.uint32)  # each detour's row, variant and node
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        for root in roots:
            _descend(block, root, splits, leaves, going)
            begun = 0
            count = 0
            for row in range(len(block)):
                sums[start + row, 0] += values[leaves[row]]
                for detour in range(ranges[leaves[row], 0], ranges[leaves[row], 1]):
                    walk = np.uint32(begun)
                    walks[walk, 0] = row
                    walks[walk, 1] = listed[detour, 0]
                    walks[walk, 2] = listed[detour, 1]
                    going[np.uint32(count)] = walk
                    count += children[listed[detour, 1], 0] != LEAF
                    begun += 1
            while count:
                before = count
                count = 0
                for place in range(before):
                    walk = going[place]
                    own = walks[walk, 0]
                    variant = walks[walk, 1]
                    node = walks[walk, 2]
                    column = np.uint32(features[node])
                    value = block[own, column]
                    if sources[column] == changed[variant]:
                        value = others[visits[start + own], choices[variant], column]
                    side = side_of(value, thresholds[node], gap_goes_right[node])
                    child = np.uint32(children[node, side])
                    walks[walk, 2] = child
                    going[np.uint32(count)] = walk
                    count += children[child, 0] != LEAF
            own_changes = changes[start : start + _BLOCK]
            for index in range(begun):
                own = walks[index, 0]
                own_changes[own, walks[index, 1]] += values[walks[index, 2]] - values[leaves[own]]
    return sums + changes


@njit(cache=True, nogil=True)
def _sums_of_versions(
    rows: Matrix,
    places: NDArray[Any],
    versions: Matrix,
    roots: Indices,
    splits: Splits,
    values: Floats,
) -> Floats:
    """A row's versions go down a tree as one party, until a split in their columns parts them.

    ``places`` has each column's place in ``versions``, or -1.
    """
    children, features, thresholds, gap_goes_right = splits
    count = versions.shape[2]
    everyone = (1 << count) - 1
    shared = np.zeros((len(rows), 1))
    sums = np.zeros((len(rows), count))
    # Of each party: its row, its node, and a bit for each of its versions.
    owners, nodes, members = np.empty((3, _BLOCK * count), np.uint32)
    descending, parting = np.empty((2, _BLOCK * count + 1), np.uint32)
    for start in range(0, len(rows), _BLOCK):
        for root in roots:
            parties = min(_BLOCK, len(rows) - start)
            for party in range(parties):
                owners[party] = start + party
                nodes[party] = root
                members[party] = everyone
                descending[party] = party
            left = parties if children[root, 0] != LEAF else 0
            while left:
                before = left
                left = 0
                met = 0
                for place in range(before):  # without a branch, which would often be mispredicted
                    own = descending[place]
                    node = nodes[own]
                    column = np.uint32(features[node])
                    side = side_of(
                        rows[owners[own], column], thresholds[node], gap_goes_right[node]
                    )
                    child = np.uint32(children[node, side])
                    differs = places[column] >= 0
                    nodes[own] = node if differs else child
                    descending[np.uint32(left)] = own
                    left += (children[child, 0] != LEAF) & (not differs)
                    parting[np.uint32(met)] = own
                    met += differs
                for place in range(met):
                    own = parting[place]
                    node = nodes[own]
                    row = owners[own]
                    column = np.uint32(places[features[node]])
                    right = members[own] & _going_right(
                        versions[row, column], thresholds[node], gap_goes_right[node]
                    )
                    if right and right != members[own]:
                        members[own] ^= right
                        owners[parties] = row
                        members[parties] = right
                        nodes[parties] = children[node, 1]
                        descending[left] = parties
                        left += children[nodes[parties], 0] != LEAF
                        parties += 1
                        right = 0
                    nodes[own] = children[node, np.uint32(right != 0)]
                    descending[left] = own
                    left += children[nodes[own], 0] != LEAF
            for party in range(parties):
                row = owners[party]
                if members[party] == everyone:
                    shared[row, 0] += values[nodes[party]]
                else:
                    _add_to_members(sums[row], members[party], values[nodes[party]])
    return sums + shared


@njit(cache=True, nogil=True, inline="always")
def _going_right(values: Matrix, threshold: float, gap_goes_right: bool) -> int:
    """A bit for each value, which is set if it goes right."""
    bits = 0
    for n in range(len(values)):
        bits |= int(side_of(values[n], threshold, gap_goes_right)) << n
    return bits


@njit(cache=True, nogil=True, inline="always")
def _add_to_members(sums: Floats, members: int, value: float) -> None:
    for n in range(len(sums)):
        sums[n] += value if members >> n & 1 else 0.0
