"""A binary min-heap from which any item can be removed, such as a queue of events by time.

A heap is two arrays, and is empty when they are zero. `entries` has a (key, item) row for each position from
1, so a search reads contiguous memory; row 0 holds the size. `nodes` has each item's (position, rank).
"""

import math

from cloudenvs.jit import Float64Array, Int64Array, inline_kernel, kernel

COLUMN_COUNT = 2
_KEY, _ITEM = range(COLUMN_COUNT)
_POSITION, _RANK = range(COLUMN_COUNT)
_ROOT = 1  # position i has the children 2i and 2i + 1


@inline_kernel
def get_size(entries: Float64Array) -> int:
    """Return the number of items in `entries`."""
    return int(entries[0, _ITEM])


@inline_kernel
def clear_heap(entries: Float64Array) -> None:
    """Remove every item from `entries`."""
    entries[0, _ITEM] = 0


@inline_kernel
def get_min_key(entries: Float64Array) -> float:
    """Return the least key in `entries`, or infinity if there is none."""
    return entries[_ROOT, _KEY] if entries[0, _ITEM] else math.inf


@inline_kernel
def get_min_item(entries: Float64Array) -> int:
    """Return the item of least key in `entries`, which must not be empty."""
    return int(entries[_ROOT, _ITEM])


@inline_kernel
def get_rank(nodes: Int64Array, item: int) -> int:
    """Return the rank with which `item` was inserted."""
    return nodes[item, _RANK]


@inline_kernel
def _is_before(entries: Float64Array, nodes: Int64Array, position: int, key: float, item: float) -> bool:
    if entries[position, _KEY] == key:
        return nodes[int(entries[position, _ITEM]), _RANK] < nodes[int(item), _RANK]
    return entries[position, _KEY] < key


@inline_kernel
def _store_entry(entries: Float64Array, nodes: Int64Array, position: int, key: float, item: float) -> None:
    entries[position, _KEY], entries[position, _ITEM], nodes[int(item), _POSITION] = key, item, position


@inline_kernel
def _sift_up(entries: Float64Array, nodes: Int64Array, position: int, key: float, item: float) -> None:
    """Store `key` and `item` at the vacant `position`, or at the ancestor where they belong."""
    while position > _ROOT and not _is_before(entries, nodes, position >> 1, key, item):
        _store_entry(entries, nodes, position, entries[position >> 1, _KEY], entries[position >> 1, _ITEM])
        position >>= 1
    _store_entry(entries, nodes, position, key, item)


@kernel
def insert_item(entries: Float64Array, nodes: Int64Array, item: int, key: float, rank: int) -> None:
    """Insert the absent `item` with `key`. The lower `rank` wins a tie."""
    entries[0, _ITEM] += 1
    nodes[item, _RANK] = rank
    _sift_up(entries, nodes, get_size(entries), key, float(item))


@kernel
def remove_item(entries: Float64Array, nodes: Int64Array, item: int) -> None:
    """Remove `item`, which must be in the heap."""
    position, last = nodes[item, _POSITION], get_size(entries)
    entries[0, _ITEM] -= 1
    # The last entry usually belongs near a leaf, so the vacancy descends without a comparison against it.
    while 2 * position < last:
        child = 2 * position
        child += _is_before(entries, nodes, child + 1, entries[child, _KEY], entries[child, _ITEM])
        if child == last:
            break
        _store_entry(entries, nodes, position, entries[child, _KEY], entries[child, _ITEM])
        position = child
    if position < last:
        _sift_up(entries, nodes, position, entries[last, _KEY], entries[last, _ITEM])
