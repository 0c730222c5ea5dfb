import pickle

import numpy as np
import pytest

from cloudenvs import InputError, Usage


def test_a_usage_is_a_read_only_copy_that_survives_pickling():
    source = np.array([[0.1, 0.2], [0.3, 0.4]])
    usage = Usage(source, 60, ["a", "b"], "mine")
    source[0, 0] = 1
    again = pickle.loads(pickle.dumps(usage))
    assert (again.names, again.name, again.checksum) == (("a", "b"), "mine", usage.checksum)
    assert again.summary() == "2 VMs, 2 samples 60 s apart, mean utilization 25.000000%"
    assert not again.utilization.flags.writeable


def test_the_checksum_follows_values_shape_and_interval_but_not_names():
    zeros = np.zeros((2, 3))
    assert (
        len({each.checksum for each in (Usage(zeros), Usage(zeros.T), Usage(zeros, 1), Usage(zeros + 1))})
        == 4
    )
    assert Usage(-zeros, names="ab").checksum == Usage(zeros).checksum


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.1, 0.2],), "a row for each VM"),
        (([[0.1]],), "at least 2 samples"),
        (([[0, 0], [0]],), "as many for each VM"),
        (([[0, np.nan]],), r"utilization\[0, 1\] is nan"),
        (([[24, 34]],), "1 is 100%"),
        (([[0, 0]], 0), "interval"),
        (([[0, 0]], 300, ["a", "b"]), "2 names for 1 row"),
        (([[0, 0], [0, 0]], 300, ["a", "a"]), "named 'a'"),
    ],
)
def test_unusable_series_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        Usage(*arguments)
