# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Benchmarks
#
# Each table comes from one script in `benchmarks/`, which times the library and a peer side by side on a
# quiet machine and writes a record. This page only shows those records. The ratio is the peer's time
# divided by ours, so above 1 we are faster.
#
# The SVHN images here did not come from the official files. The training digits were cropped again from the
# full photographs, and the test digits were read back from lossless enlargements.
#
# `make benchmarks` installs the peers and measures everything again. A script also runs alone, as in
# `python benchmarks/bench_head.py`.

# %% tags=["remove-input"]
from pathlib import Path

import pandas as pd
from IPython.display import Markdown, display

from tropical import records


def text(value):
    if isinstance(value, list):
        return ", ".join(map(text, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


first = ["head", "attacks", "audit"]
paths = sorted(Path("../book/results/benchmarks").glob("*.json"))
for path in sorted(paths, key=lambda path: [*first, (topic := path.stem.split("-")[0])].index(topic)):
    record = records.read(path)
    machine = f"{record.hardware['processor']}, {record.hardware['cores']} cores, {record.created[:10]}"
    display(Markdown(f"**{record.settings['title']}.** {record.settings['method']} ({machine}.)"))
    table = pd.DataFrame(
        [{key: text(value) for key, value in row.items()} for row in record.figures["rows"]]
    ).fillna("")
    front = ["case", "peer", "ours_seconds", "peer_seconds", "ratio"]
    table = table[front + [key for key in table if key not in front]]
    display(table.rename(columns=lambda key: key.replace("_seconds", ", s").replace("_", " ")).style.hide())

# %% [markdown]
# ## Small inputs, and ten times the usual size
#
# `benchmarks/bench_scaling.py` times each public function and command whose input can grow, at three sizes,
# on inputs that nothing was tuned on. A call that takes under 1.5 seconds gets the best of three.
# Points are Gaussian with 48 coordinates. Images are drawn
# from the bundled sample, and the network has 12 hidden units, so that the times are the library's and not
# the model's. Functions are compiled beforehand, while a command's time includes starting up. *Growth* is the
# tenfold time over the usual one: 10 is linear. `kleene_star` is cubic by nature, and `geodesics` uses it;
# `in_weak_general_position` goes through all pairs. Memory is the peak beyond the input
# for a function, and the whole process for a command.

# %% tags=["remove-input"]
scaling = records.read(Path("../book/results/scaling.json"))
pd.DataFrame(scaling.figures["rows"]).map(text).style.hide()
