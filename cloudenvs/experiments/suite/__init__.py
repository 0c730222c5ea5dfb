"""The standard suite: frozen cases, a training distribution, tuned baselines and aggregate scores."""
