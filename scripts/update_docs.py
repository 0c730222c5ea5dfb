"""Regenerates the docs that come from the code: the tables of `docs/environments/*.md`, and `docs/api.md`.

A generated table stands between `<!-- name -->` and `<!-- end -->`.
"""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import cloudenvs
from cloudenvs.engine.definition import read_field_descriptions
from cloudenvs.policies.registry import describe_policies, find_policy, list_default_policies
from cloudenvs.registry import BUILT_IN_NAMES, load_definition

DOCS = Path(__file__).resolve().parents[1] / "docs"
PUBLIC_NAMES = (
    *(f"cloudenvs:{name}" for name in cloudenvs.__all__),
    "cloudenvs.adapters.gym_env:CloudEnv",
    "cloudenvs.adapters.gym_vector_env:CloudVectorEnv",
    "cloudenvs.engine.bound_policy:BoundPolicy",
    "cloudenvs.experiments.statistics:rank",
    "cloudenvs.experiments.suite.cases:SuiteCase",
    "cloudenvs.experiments.suite.results:SuiteResult",
    "cloudenvs.jit:array_field",
    "cloudenvs.jit:kernel",
    "cloudenvs.jit:shared_field",
    "cloudenvs.testing:check_environment",
    "cloudenvs_agents.agent:Agent",
    "cloudenvs_agents.network.pytorch:CandidateScorer",
    "cloudenvs_agents.sb3:CandidatePolicy",
    "cloudenvs_agents.sb3:make_ppo",
    "cloudenvs_agents.training:train",
    "cloudenvs_agents.variants_file:load_variants",
    "cloudenvs_agents.tuning:tune",
    "cloudenvs_baselines.thermal_migration:planner",
)


def format_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return a Markdown table of `header` and `rows`."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(str(cell).replace('|', r'\|') for cell in line)} |\n" for line in lines)


def format_description_table(title: str, descriptions: Mapping[str, str]) -> str:
    """Return a table of names and `descriptions`, under the column `title`."""
    return format_table([title, "Meaning"], [(f"`{name}`", text) for name, text in descriptions.items()])


def format_feature_table(title: str, descriptions: dict[str, str]) -> str:
    """Return a table of feature `descriptions` with their indices, under the column `title`."""
    rows = [(index, f"`{name}`", text) for index, (name, text) in enumerate(descriptions.items())]
    return format_table(["Index", title, "Meaning"], rows)


def iterate_parameter_rows(environment: str) -> Iterator[tuple[str, str, str, str]]:
    """Yield the parameters of `environment`'s policies. Policies with equal ones share a row."""
    policies_by_parameter: dict[tuple[str, str, str], list[str]] = {}
    for policy in list_default_policies(environment):
        spec = find_policy(environment, policy)
        rule = spec.load()
        for name, value in rule.validate_parameters(spec.parameters).items():
            parameter = f"`{name}`", f"`{value}`", rule.parameters[name][1].description or ""
            policies_by_parameter.setdefault(parameter, []).append(f"`{policy}`")
    for parameter, policies in policies_by_parameter.items():
        yield ", ".join(policies), *parameter


def build_tables(environment: str) -> dict[str, str]:
    """Return the generated tables of `environment`'s page, by marker name."""
    definition = load_definition(environment)
    config, fields = definition.create_config("default", {}), definition.config_class.model_fields
    scenarios = [
        (f"`{name}`", ", ".join(f"`{key}={value}`" for key, value in changes.items()) or "none")
        for name, changes in definition.scenarios.items()
    ]
    policies = [
        (f"`{name}`", description)
        for name, _, description in describe_policies(environment)
        if name in list_default_policies(environment)
    ]
    optional_tables = {}
    if definition.get_cluster_state:
        descriptions = read_field_descriptions(definition.get_cluster_state)
        optional_tables["cluster_state"] = format_description_table("Field", descriptions)
    if definition.load_recorder:
        optional_tables["records"] = format_description_table("Event", definition.load_recorder().EVENT_KINDS)
    return optional_tables | {
        "features": format_feature_table("Candidate feature", definition.candidate_descriptions)
        + "\n"
        + format_feature_table("Context feature", definition.context_descriptions),
        "metrics": format_description_table("Metric", definition.metric_descriptions),
        "config": format_table(
            ["Key", "Default", "Meaning"],
            [(f"`{key}`", getattr(config, key), field.description) for key, field in fields.items()],
        ),
        "scenarios": format_table(["Scenario", "Changes to the defaults"], scenarios),
        "policies": format_table(["Policy", "Rule"], policies)
        + "\n"
        + format_table(["Policy", "Parameter", "Value", "Meaning"], iterate_parameter_rows(environment)),
    }


def build_environment_page(environment: str) -> str:
    """Return `environment`'s page with up-to-date tables."""
    tables = build_tables(environment)
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n{tables[match[1]]}<!-- end -->",
        (DOCS / f"environments/{environment}.md").read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


def format_docstring(definition: Any) -> str:
    """Convert the Google-style docstring of `definition` to Markdown."""
    text = re.sub(r"\n {8,}", " ", inspect.cleandoc(definition.__doc__))
    text = re.sub(r"^    ([*\w]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^(Args|Returns|Raises|Yields|Attributes):\n *", r"**\1**\n\n", text, flags=re.MULTILINE)


def format_signature(name: str, definition: Any) -> str:
    """Return a call of `definition` under `name`, with its defaults and without annotations."""
    if inspect.isclass(definition) and "Args:" not in (definition.__doc__ or ""):
        return f"class {name}"
    signature = inspect.signature(definition, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = inspect.Signature(parameters).format(max_width=100)
    return name + re.sub(r"<[^\n,]*>", "...", text)


def build_api_page() -> str:
    """Return the API reference."""
    sections = ["# API reference\n\n`scripts/update_docs.py` generates this page from the docstrings."]
    for reference in PUBLIC_NAMES:
        definition, name = resolve_name(reference), reference.partition(":")[2]
        sections += [
            f"## {reference.replace(':', '.')}",
            f"```text\n{format_signature(name, definition)}\n```",
            format_docstring(definition),
        ]
        for member_name in vars(definition) if inspect.isclass(definition) else ():
            member = getattr(definition, member_name, None)
            if inspect.isroutine(member) and member.__doc__ and not member_name.startswith("_"):
                is_property = not callable(member)
                call = member_name if is_property else " ".join(format_signature(member_name, member).split())
                sections += [f"### `{name}.{call}`", format_docstring(member)]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    for environment_name in BUILT_IN_NAMES:
        page = build_environment_page(environment_name)
        (DOCS / f"environments/{environment_name}.md").write_text(page, encoding="utf-8")
    (DOCS / "api.md").write_text(build_api_page(), encoding="utf-8")
