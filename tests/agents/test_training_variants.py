import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

import cloudenvs
from cloudenvs import InputError, load_trace, split_trace
from cloudenvs.traces.provenance import SeenTrace
from cloudenvs_agents.algorithms.evolution_strategy import EsLearner
from cloudenvs_agents.algorithms.policy_gradient import PgLearner
from cloudenvs_agents.training import train
from cloudenvs_agents.training_setup import FIRST_VALIDATION_SEED, create_setup
from cloudenvs_agents.tuning import tune
from cloudenvs_agents.variants_file import load_variants

pytestmark = pytest.mark.xdist_group("provisioning")
VARIANTS = [{"vms": 3, "jobs": 10}, {"vms": 20, "jobs": 30, "load": 0.9}]
train_briefly = partial(train, "provisioning", steps=1, threads=1, jobs=10)


@pytest.fixture
def trace_paths(tmp_path):
    paths, rng = [tmp_path / "first.csv", tmp_path / "second.csv"], np.random.default_rng(0)
    for path in paths:
        columns = {"arrival": rng.exponential(1, 300).cumsum(), "duration": rng.exponential(5, 300)}
        pd.DataFrame(columns).to_csv(path, index=False)
    return paths


@pytest.mark.parametrize(("learner_class", "episode_count"), [(PgLearner, 4), (EsLearner, 8)])
def test_each_seed_draws_a_variant_uniformly(learner_class, episode_count):
    setup = create_setup("provisioning", variants=VARIANTS, threads=2)
    hyperparameters = {"group_count" if learner_class is PgLearner else "pair_count": 200}
    step_count = learner_class(setup, setup.initialize_agent(), None, hyperparameters).run_iteration(0.0)
    assert step_count / (200 * episode_count) == pytest.approx((10 + 30) / 2, abs=2.5)


def test_the_validation_cost_is_relative_to_each_variants_best_baseline():
    setup, ratios = create_setup("provisioning", variants=VARIANTS), []
    for index, config in enumerate(VARIANTS):
        policies, seed = ["es", *setup.baseline_metrics.index], FIRST_VALIDATION_SEED + 500 * index
        table = cloudenvs.evaluate("provisioning", policies, 500, seed, **config)
        costs = table.groupby("policy")["cost"].mean()
        ratios.append(costs["es"] / costs.drop("es").min())
    assert setup.validate_policy("es")["cost"] == pytest.approx(np.mean(ratios))


def test_every_trace_is_split_and_recorded(trace_paths, tmp_path):
    traces = list(map(load_trace, trace_paths))
    agent = train_briefly(trace=traces, out=tmp_path / "run")
    parts = [split_trace(trace, part) for trace in traces for part in ("train", "validation")]
    assert agent.seen_traces == tuple(map(SeenTrace.from_trace, parts))
    with pytest.raises(InputError, match="another variants"):
        train_briefly(trace=traces[::-1], out=tmp_path / "run")
    with pytest.raises(InputError, match="one trace"):
        tune("provisioning", "size-aware", trace=traces)


def test_a_warm_start_continues_on_a_file_of_variants_and_resumes(trace_paths, tmp_path):
    path = tmp_path / "variants.json"
    path.write_text(json.dumps([*VARIANTS, {"trace": str(trace_paths[0])}]))
    for steps in (1, 2_000):
        agent = train_briefly(variants=path, warm_start="es", steps=steps, out=tmp_path / "run")
    assert agent.training["variants"][:2] == [{"vms": 3}, VARIANTS[1]]
    assert agent.training["variants"][2]["trace"] == split_trace(load_trace(trace_paths[0]), "train").checksum
    assert pd.read_csv(tmp_path / "run/curve.csv")["steps"].iloc[-1] >= 2_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.json", '[{"load": 0.5},\r\n{"vms": 4}]'),
        ("v.toml", "[[variants]]\r\nload = 0.5\r\n[[variants]]\r\nvms = 4"),
    ],
)
def test_json_and_toml_give_the_same_variants(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert load_variants(tmp_path / name) == [{"load": 0.5}, {"vms": 4}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "Cannot read the variants"),
        ('{"load": 0.5}', "Expected a list"),
        ("[]", "list of 1 to"),
        ('[{"load": 0.5, "load": 0.6}]', "repeats"),
        ('[{}, {"lod": 0.5}]', r"variants\[1\].*'load'"),
        ('[{"trace": {"file": "a.csv"}}]', "trace key 'file'"),
        ('[{"trace": 3}]', "trace must be a path"),
    ],
)
def test_a_bad_file_is_rejected_with_the_reason(tmp_path, text, message):
    (tmp_path / "variants.json").write_text(text)
    with pytest.raises(InputError, match=message):
        train_briefly(variants=tmp_path / "variants.json", out=tmp_path / "run")
