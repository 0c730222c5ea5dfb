"""New processes, with an empty compile cache and then with a full one."""

from collections.abc import Sequence
from tempfile import TemporaryDirectory

from benchmark.timing import Rows, format_number, time_subprocess
from cloudenvs.registry import ENVIRONMENTS

COMMAND = "from cloudenvs.cli import main; main()"


def generate_rows(names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names`."""
    yield "Command", "Cold, s", "Warm, s", "Peak memory when warm, MB"
    added = time_subprocess("import gymnasium", "import cloudenvs")
    yield (
        "`import cloudenvs`, after Gymnasium",
        "",
        format_number(added.seconds),
        format_number(added.megabytes),
    )
    for name in names:
        with TemporaryDirectory() as cache:
            code = "import gymnasium, cloudenvs", "e = gymnasium.make(sys.argv[1]); e.reset(); e.step(0)"
            cold, warm = (time_subprocess(*code, ENVIRONMENTS[name], CLOUDENVS_CACHE=cache) for _ in range(2))
        yield f"First step of {name}", *map(format_number, (cold.seconds, warm.seconds, warm.megabytes))
