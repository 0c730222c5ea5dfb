import pickle

import pandas as pd
import pytest

from cloudenvs import (
    InputError,
    Usage,
    VmSizes,
    evaluate,
    load_machines,
    load_trace,
    load_vm_sizes,
    split_trace,
)
from cloudenvs.envs.consolidation.config import ConsolidationConfig
from cloudenvs.validation import validate_model


@pytest.fixture
def read_machines(tmp_path):
    def read_text(text):
        (tmp_path / "hosts.csv").write_text(text)
        return validate_model(ConsolidationConfig, {"machines": tmp_path / "hosts.csv"}, "key").machines

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "cpu,memory,Idle W,Full W,count\n48,192,140,520,2",
        "CPUs,RAM (GB),idle_watts,max_watts,Qty\n48,192,140,520,2",
        "cores,memory_mb,Idle power [kW],PeakPower,Quantity\n48,196608,0.140,520,2",
        "cpu,memory,idle_w,full_w,count\n48 cores,192 GiB,140 W,0.52kW,2",
        "cpu,memory,idle_w,full_w,count,name\n48,192,140,520,2,a\n48,192,140,520,2,Grand total",
    ],
)
def test_machines_are_equal_in_every_spelling(read_machines, text):
    expected = {"cpu": 48, "memory": 192, "idle_w": 140, "full_w": 520}
    assert read_machines(text) == {name: pytest.approx((value, value)) for name, value in expected.items()}


@pytest.mark.parametrize(
    ("column", "likely_name"),
    [
        ("idel_w", "idle_w"),
        ("ful_w", "full_w"),
        ("TDP", "full_w"),
        ("power", "full_w"),
        ("nodes", "count"),
        ("cuont", "count"),
    ],
)
def test_a_column_that_resembles_an_absent_one_is_rejected(read_machines, column, likely_name):
    with pytest.raises(InputError, match=f"no column '{likely_name}', but has the similar '{column}'"):
        read_machines(f"cpu,memory,{column}\n8,32,5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,cpu,memory\na,8,32\nSubtotal,8,32\nb,4,8", "row 2.*'Subtotal'"),
        ("cpu,memory,count\n8,32,2\n4,8,3\n12,40,5", "row 3 holds the totals"),
        ("cpu,memory,count\n8,32,2\n4,8,3\n28,88,5", "row 3 holds the totals"),
        ("name,cpu,memory\na,8,32\nb,4,8\n,12,40", "row 3 holds the totals"),
        ("arrival,duration,cpu,memory\n0,1,8,32", "a table of jobs"),
        ("cpu,memory,count\n8,32,1.5", "expected an integer"),
    ],
)
def test_rows_that_are_not_machines_are_rejected(read_machines, text, message):
    with pytest.raises(InputError, match=message):
        read_machines(text)


def test_unrelated_columns_are_ignored(read_machines):
    text = "host,cpu,memory,gpu_count,serial number,country,tier\na,8,32,1,77,NL,high\nb,8,32,0,78,NL,average"
    assert read_machines(text) == {"cpu": (8, 8), "memory": (32, 32)}


def test_loaded_machines_convert_to_the_columns_of_another_environment():
    source = {"Threads": [8], "RAM": ["32G"], "Clock": ["2.5 GHz"], "domain": ["rack-a"], "nodes": [3]}
    machines = load_machines(source, {"cpu": "Threads", "core_mips": "Clock", "count": None})
    thermal = load_machines(machines, required=["cores", "core_mips", "memory_mb"], optional=["count"])
    assert thermal.to_dict("list") == {"cores": [8], "core_mips": [2500], "memory_mb": [32768]}


@pytest.mark.parametrize("environment", ["consolidation", "pool-balancing"])
@pytest.mark.parametrize("memory", [{"memory": ["4G"] * 10}, {"memory (MiB)": [4096] * 10}])
def test_a_replay_rejects_plain_machine_memory_in_another_unit_than_the_jobs(environment, memory):
    columns = {"arrival": range(10), "duration": [60] * 10, "cpu": [1] * 10}

    def replay_jobs(job_memory, machine_memory):
        trace = load_trace(pd.DataFrame(columns | job_memory))
        part = pickle.loads(pickle.dumps(split_trace(trace, "train")))
        machines = {"cpu": [8], "memory": [machine_memory], "network": [1]}
        return evaluate(environment, "random", trace=part, machines=machines)["cost"].tolist()

    with pytest.raises(InputError, match=r"memory 8192 for 8 cores.*memory \(MiB\)"):
        replay_jobs(memory, 8192)
    assert replay_jobs({"memory": [4096] * 10}, 8192) == replay_jobs(memory, "8192 MiB")


def test_thermal_machines_reject_plain_memory_that_is_implausible_as_gib():
    with pytest.raises(InputError, match="memory 262144 for 8 cores"):
        load_machines({"cores": [8], "memory": [262144]}, required=["cores", "memory_mb"], optional=[])


@pytest.mark.parametrize(
    "memory", [{"memory": [2, "512Mi"]}, {"memory_mb": [2048, 512]}, {"Mem (KB)": [2**21, 2**19]}]
)
def test_vm_memory_is_converted_to_mib(memory):
    sizes = load_vm_sizes({"VM name": ["007", "db"], "vCPUs": [2, "500m"], **memory})
    assert (sizes.names, sizes.cores.tolist(), sizes.memory_mb.tolist()) == (
        ("007", "db"),
        [2, 0.5],
        [2048, 512],
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": ["a", "a"]}, "2 VMs are named 'a'"),
        ({"cores": [1, 0]}, "row 2, column cores"),
        ({"cores": [1]}, "equal length"),
    ],
)
def test_invalid_vm_sizes_are_rejected(change, message):
    with pytest.raises(InputError, match=message):
        load_vm_sizes({"name": ["a", "b"], "cores": [1, 2], "memory": [1, 2]} | change)


def test_sizes_follow_their_vms_through_splits_and_pickling():
    numbers = range(1, 31)
    sizes = load_vm_sizes(pd.DataFrame({"name": numbers, "cores": numbers, "memory_mb": 512})[::-1])
    usage = Usage([[0.1, 0.2]] * 30, names=map(str, numbers), vm_sizes=sizes)
    part = pickle.loads(pickle.dumps(split_trace(usage, "test")))
    assert part.vm_sizes.names == part.names
    assert part.vm_sizes.cores.tolist() == [*map(int, part.names)]
    assert usage.checksum == Usage([[0.1, 0.2]] * 30).checksum
    with pytest.raises(InputError, match="no row for 1 VM of the trace, such as 'vm0'"):
        Usage([[0.1, 0.2]], vm_sizes=VmSizes(("web",), [1], [512]))
