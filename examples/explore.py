# %% [markdown]
# # The Python API, notebook style
# Each `# %%` starts a cell in VS Code, Spyder or Jupytext. It also runs as a script, which takes a model:
# `python examples/explore.py mv2`. With no phone attached it measures this computer, and warns of that.

# %%
import sys

import orchestrator as pocketbench

model = sys.argv[1] if sys.argv[1:] and not sys.argv[1].startswith("-") else "mv2"

# %% Options are the command line's flags, with underscores. A list makes a sweep.
frame = pocketbench.run(model, threads=[1, 2], max_time=2, progress=True)
frame["threads"] = [settings["threads"] for settings in frame.settings]
print(frame.pivot(index="metric", columns="threads", values="value"))

# %% What deserves doubt comes with the rows.
for problem in frame.attrs["problems"]:
    print(problem["id"], problem["message"])

# %% Is the second thread worth it? Only rounds measured in turn can tell.
verdicts = pocketbench.compare(model, threads=(1, 2), rounds=6, max_time=60)
print(verdicts[["metric", "ratio", "low", "high", "verdict"]])

# %% Every run is in the history.
print(pocketbench.read_history(metric="model_load_time")[["time", "series", "value"]])
