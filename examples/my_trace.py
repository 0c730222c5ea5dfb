"""Your own jobs on your own machines, replayed as recorded. A CSV or Parquet file loads the same way."""

import numpy as np
import pandas as pd

import cloudenvs

random = np.random.default_rng(0)
log = pd.DataFrame({"submitted": random.uniform(0, 86_400, 5_000), "runtime": random.exponential(150, 5_000)})
jobs = cloudenvs.load_trace(log, columns={"arrival": "submitted", "duration": "runtime"})
machines = pd.DataFrame({"speed": [1.0, 2.5], "count": [8, 2]})

# A replay has no randomness, so one episode is enough.
policies = ["fvpre", "size-aware", "es"]
table = cloudenvs.evaluate("provisioning", policies, 1, scenario="replay", trace=jobs, machines=machines)
print(table.set_index("policy")[["cost", "finished_jobs"]])
