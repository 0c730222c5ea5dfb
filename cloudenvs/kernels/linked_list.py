"""Many doubly linked lists in one array, such as the VMs of each host, with constant-time append and removal.

`links` has a row per node: its successor and its predecessor. Each list is a ring with its own head node.
"""

from cloudenvs.jit import Int64Array, inline_kernel, kernel

NEXT, PREVIOUS = 0, 1


@kernel
def clear_lists(links: Int64Array) -> None:
    """Make every list in `links` empty."""
    for node in range(len(links)):
        links[node, NEXT] = links[node, PREVIOUS] = node


@inline_kernel
def append_node(links: Int64Array, head: int, node: int) -> None:
    """Append `node` to the list of `head`."""
    last = links[head, PREVIOUS]
    links[node, PREVIOUS], links[node, NEXT] = last, head
    links[last, NEXT] = links[head, PREVIOUS] = node


@inline_kernel
def remove_node(links: Int64Array, node: int) -> None:
    """Remove `node` from its list."""
    links[links[node, PREVIOUS], NEXT] = links[node, NEXT]
    links[links[node, NEXT], PREVIOUS] = links[node, PREVIOUS]


@inline_kernel
def copy_nodes(links: Int64Array, head: int, output: Int64Array) -> int:
    """Copy the nodes in the list of `head` into `output`, in order, and return their count."""
    node_count, node = 0, links[head, NEXT]
    while node != head:
        output[node_count] = node
        node_count, node = node_count + 1, links[node, NEXT]
    return node_count
