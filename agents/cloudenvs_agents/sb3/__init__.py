"""The candidate scorer as a Stable-Baselines3 policy, and MaskablePPO with settings that learn."""

try:
    import sb3_contrib  # noqa: F401
except ImportError as error:
    raise ImportError(f"{__name__} needs sb3-contrib: install cloudenvs with its [train] extra.") from error

from cloudenvs_agents.network.pytorch import CandidateScorer
from cloudenvs_agents.sb3.model import make_ppo
from cloudenvs_agents.sb3.policy import CandidatePolicy

__all__ = ["CandidatePolicy", "CandidateScorer", "make_ppo"]
