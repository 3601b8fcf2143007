"""ONNX Runtime with no server: prints the median, the 99th percentile and the mean time of a run."""

import sys
import time

import numpy as np
from graph import Graph

graph, rows, seconds = Graph(), np.load(sys.argv[1]), float(sys.argv[2])
session, feeds = graph.session, {graph.input.name: rows}
times = [time.perf_counter()]
while times[-1] - times[0] < seconds:
    session.run(graph.fields, feeds)
    times.append(time.perf_counter())
print(*np.percentile(np.diff(times), [50, 99]), np.diff(times).mean())
