"""A FLARE client that loads the model, sends it back, and notes when each round's came."""

import sys
import time
from pathlib import Path

import nvflare.client as flare

from benchmarks.peers.flare_app import Model

model = Model()
flare.init()
while flare.is_running():
    received = flare.receive()
    with Path(sys.argv[1], f"{flare.get_site_name()}.times").open("a") as times:
        # FLARE turns print into a call of its logger.
        times.write(f"{time.monotonic()}\n")
    model.load_state_dict(received.params)
    flare.send(flare.FLModel(params=model.state_dict(), meta={"NUM_STEPS_CURRENT_ROUND": 1}))
