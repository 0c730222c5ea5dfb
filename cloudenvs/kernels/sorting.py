"""Sorting and searching for kernels, which cannot call NumPy's sort because it allocates."""

from cloudenvs.jit import Float64Array, Int64Array, inline_kernel, kernel, select_branchless


@kernel
def sort_by_key(items: Int64Array, key: Float64Array) -> None:
    """Sort `items` in place by ascending `key[item]`, then by ascending item (Shellsort)."""
    gap = 1
    while gap < len(items) // 9:
        gap = 3 * gap + 1
    while gap:
        for last in range(gap, len(items)):
            item, index = items[last], last
            while index >= gap:
                previous = items[index - gap]
                if key[previous] < key[item] or (key[previous] == key[item] and previous < item):
                    break
                items[index] = previous
                index -= gap
            items[index] = item
        gap //= 3


@inline_kernel
def argmin_branchless(values: Float64Array) -> int:
    """Return `values.argmin()`, without the branches that the CPU cannot predict."""
    best_index, best_value = 0, values[0]
    for index in range(1, len(values)):
        is_smaller = values[index] < best_value
        best_index = select_branchless(is_smaller, index, best_index)
        best_value = select_branchless(is_smaller, values[index], best_value)
    return best_index
