"""Prints, for each site of `estimates sites`, the mean estimate over the truth and how often the interval held it."""
import json
import subprocess
import sys

TRUTHS = {"tiny_blocks": 100000 * 32, "mixed_sizes": 100 * (3 * 24 + 2 * 200 + 2 * 3000 + 40000),
          "near_interval": 200 * 15000, "far_above": 1000 * 80000}

runs = []
for path in sys.argv[1:]:
    rows = json.loads(subprocess.check_output(["heapsip", "top", "--json", path]))["rows"]
    by_name = {row["function"]: row for row in rows}
    if "far_above" in by_name:
        runs.append(by_name)
print(json.dumps({"runs": len(runs), "sites": {
    name: {"mean": sum(run[name]["cumulative"] for run in runs) / len(runs) / truth,
           "held": sum(run[name]["low"] <= truth <= run[name]["high"] for run in runs) / len(runs)}
    for name, truth in TRUTHS.items()}}))
