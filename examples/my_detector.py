"""An overload detector of your own, in CloudSim's planner. Over the ten PlanetLab days, paired by day:

cloudenvs fetch planetlab
cloudenvs bench thermal-migration --scenario cloudsim --trace planetlab --policy examples/my_detector.py:peak
"""

import cloudenvs
from cloudenvs_baselines.thermal_migration import planner

peak = planner(detector=lambda history, capacity: history[-3:].max() > 0.9 * capacity)

if __name__ == "__main__":
    table = cloudenvs.evaluate("thermal-migration", {"peak": peak, "lr-mmt": "lr-mmt"}, episodes=3)
    print(table.groupby("policy")[["cost", "energy_kwh", "migrations"]].mean())
