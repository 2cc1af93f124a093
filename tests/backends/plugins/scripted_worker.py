"""scripted_worker.py TIMES PROGRAM ARGUMENTS...: a real worker, with the times in its replies replaced."""

import itertools
import json
import os
import socket
import sys

CHANNEL = 3
times = itertools.cycle(json.loads(sys.argv[1]))
ours, theirs = socket.socketpair()
if os.fork() != 0:
    # The worker keeps the process that the supervisor watches.
    os.dup2(theirs.fileno(), CHANNEL)
    os.execv(sys.argv[2], sys.argv[2:])
theirs.close()
supervisor = socket.socket(fileno=CHANNEL)
replies = ours.makefile()
for request in supervisor.makefile("rb"):
    ours.sendall(request)
    reply = json.loads(replies.readline())
    is_sample = json.loads(request)["iterations"] > 0
    reply["times_ms"] = [next(times) if is_sample else 1 for _ in reply["times_ms"]]
    supervisor.sendall(json.dumps(reply).encode() + b"\n")
