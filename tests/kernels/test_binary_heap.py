import math

import numpy as np

from cloudenvs.kernels import binary_heap


def test_the_root_is_the_minimum_by_key_then_rank_after_each_operation():
    random = np.random.default_rng(0)
    for item_count in (1, 2, 5, 40):
        entries = np.zeros((item_count + 1, binary_heap.COLUMN_COUNT))
        nodes, contents = np.zeros((item_count, binary_heap.COLUMN_COUNT), np.int64), {}
        for step in range(2_000):
            pops_minimum = contents and step % 4 == 0
            item = binary_heap.get_min_item(entries) if pops_minimum else int(random.integers(item_count))
            if item in contents:
                binary_heap.remove_item(entries, nodes, item)
                del contents[item]
            else:
                contents[item] = float(random.integers(8)), step
                binary_heap.insert_item(entries, nodes, item, *contents[item])
            assert binary_heap.get_size(entries) == len(contents)
            assert binary_heap.get_min_key(entries) == min(contents.values(), default=[math.inf])[0]
            assert not contents or binary_heap.get_min_item(entries) == min(contents, key=contents.get)
