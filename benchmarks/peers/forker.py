"""The tests' forker, with one more command: a node that skips its local training and nothing else."""

from collections.abc import Iterable
from typing import Any

from benchmarks.peers.ours import IDLE_NODE
from federation.node import cli
from federation.node.site import Site
from federation.strategies.gradient import fedavg
from tests.e2e import forker


def _touch(site: Site, groups: Iterable[dict[str, Any]], *arguments: Any, **options: Any) -> None:
    """An unchanged model would keep its hash, and no node would download it again."""
    next(iter(groups))["params"][0].data += 1e-6


def _idle_node() -> None:
    vars(fedavg)["fit"] = _touch
    cli.main()


if __name__ == "__main__":
    forker.preload()
    forker.COMMANDS[IDLE_NODE] = _idle_node
    forker.become(**forker.serve_orders())
