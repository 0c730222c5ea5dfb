"""The settings of MaskablePPO for each environment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PpoSettings:
    """The hyperparameters for learning from random weights. The defaults are for a user's environment."""

    num_envs: int = 256
    n_steps: int = 128  # per environment and rollout
    batch_count: int = 16  # per epoch
    n_epochs: int = 2
    gamma: float = 0.995  # this and `gae_lambda` apply on steps with a nonzero reward
    gae_lambda: float = 0.97
    learning_rate: float = 4e-3  # falls linearly to `final_lr_fraction` of this
    final_lr_fraction: float = 0.05
    ent_coef: float = 0.003
    no_op_bonus: float = 0.0  # added to the initial logit of the candidate with `is_pass`
    heuristic: str = "random"  # the inputs are standardized on its episodes
    uses_reward_baseline: bool = False  # whether `heuristic` is the default `reward_baseline`

    @property
    def reward_baseline(self) -> str | None:
        """The default `reward_baseline`."""
        return self.heuristic if self.uses_reward_baseline else None


SETTINGS = {
    "provisioning": PpoSettings(heuristic="size-aware", uses_reward_baseline=True, n_steps=150),
    "pool-balancing": PpoSettings(heuristic="thrifty", uses_reward_baseline=True),
    "edge-clustering": PpoSettings(
        heuristic="adaptive", uses_reward_baseline=True, num_envs=128, n_steps=256, gamma=0.998
    ),
    "consolidation": PpoSettings(heuristic="best-fit", uses_reward_baseline=True, no_op_bonus=2.0),
    "thermal-migration": PpoSettings(
        heuristic="headroom",
        uses_reward_baseline=True,
        num_envs=32,
        n_steps=400,
        n_epochs=1,
        gamma=0.99,
        gae_lambda=0.98,
        learning_rate=6e-3,
        ent_coef=0.0,
        no_op_bonus=10.0,
    ),
}


def get_settings(environment: str) -> PpoSettings:
    """Return the settings for the environment with the short name `environment`."""
    return SETTINGS.get(environment, PpoSettings())
