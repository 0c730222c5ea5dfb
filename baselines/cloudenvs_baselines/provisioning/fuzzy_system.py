"""FVPRE's two Mamdani stages, defined in scikit-fuzzy.

The rules are those of Kim and Lee (2012). Its membership functions are not available, so terms are
evenly spaced triangles on [0, 1].
"""

from functools import cache
from itertools import product

import numpy as np
from skfuzzy import control

from cloudenvs.jit import Int64Array

FIVE_TERMS = ["VL", "L", "M", "H", "VH"]
SEVEN_TERMS = ["VL", "L", "SL", "M", "SH", "H", "VH"]
UNIVERSE = np.linspace(0, 1, 121)  # contains the peaks of both five and seven evenly spaced terms

# A line per term of the first input, a group per term of the second, a word per term of the third.
_STAGE_1 = """
    VL VL VL VL VL | VL VL VL VL VL | VL VL VL VL VL | VL VL VL VL L  | VL VL VL L  L
    VL VL L  L  L  | VL L  L  L  L  | L  L  L  L  L  | L  L  L  L  M  | L  L  L  M  M
    L  L  M  M  M  | L  M  M  M  M  | M  M  M  M  M  | M  M  M  M  H  | M  M  M  H  H
    M  M  H  H  H  | M  H  H  H  H  | H  H  H  H  H  | H  H  H  H  VH | H  H  H  VH VH
    H  H  VH VH VH | H  VH VH VH VH | VH VH VH VH VH | VH VH VH VH VH | VH VH VH VH VH
"""
_STAGE_2 = """
    VL VL VL VL VL | VL VL VL VL VL | VL VL VL VL L  | VL VL VL L  L  | VL L  L  L  L
    L  L  L  L  L  | L  L  L  SL SL | L  L  SL SL SL | L  SL SL SL SL | SL SL SL SL M
    SL SL SL M  M  | SL SL M  M  M  | M  M  M  M  M  | M  M  M  SH SH | M  M  SH SH SH
    M  SH SH SH SH | SH SH SH SH H  | SH SH SH H  H  | SH SH H  H  H  | H  H  H  H  H
    H  H  H  H  VH | H  H  VH VH VH | H  VH VH VH VH | VH VH VH VH VH | VH VH VH VH VH
"""


def _build_stage_rules(
    inputs: tuple[str, str, str], output: str, output_terms: list[str], table: str
) -> list[control.Rule]:
    first, second, third = antecedents = [control.Antecedent(UNIVERSE, name) for name in inputs]
    for antecedent in antecedents:
        antecedent.automf(names=FIVE_TERMS)
    consequent = control.Consequent(UNIVERSE, output, defuzzify_method="centroid")
    consequent.automf(names=output_terms)
    consequents = table.replace("|", " ").split()
    return [
        control.Rule(first[a] & second[b] & third[c], consequent[output_term])
        for (a, b, c), output_term in zip(product(FIVE_TERMS, repeat=3), consequents, strict=True)
    ]


@cache
def build_vm_state_rules() -> list[control.Rule]:
    """Build stage 1, which maps free CPU, free memory and network headroom to the VM's state."""
    return _build_stage_rules(("cpu", "memory", "network"), "vm_state", FIVE_TERMS, _STAGE_1)


@cache
def build_availability_rules() -> list[control.Rule]:
    """Build stage 2, which maps relative speed, queue headroom and VM state to an availability weight."""
    return _build_stage_rules(("speed", "queue", "vm_state"), "availability", SEVEN_TERMS, _STAGE_2)


def build_consequent_table(rules: list[control.Rule]) -> Int64Array:
    """Return the output term index of each of `rules`, indexed by its three input terms."""

    def get_term_index(term: control.term.Term) -> int:
        return list(term.parent.terms).index(term.label)

    table = np.empty((5, 5, 5), np.int64)
    for rule in rules:
        table[tuple(map(get_term_index, rule.antecedent_terms))] = get_term_index(rule.consequent[0].term)
    return table
