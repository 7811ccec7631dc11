"""What the operator allows, and whose keys the node trusts."""

import argparse

from federation.node import membership
from federation.node.state import NodeState, open_ledger
from federation.privacy import pins
from federation.privacy.budget import spent
from federation.protocol import Permissions, Policy


def add_to(commands: argparse._SubParsersAction) -> None:
    allow = commands.add_parser("allow", help="set what may be done with a task's images")
    allow.add_argument("--task", required=True, help="the task's name")
    allow.add_argument(
        "--policy",
        choices=list(map(str, Policy)),
        help="which runs start without approval: none (ask), masked ones, or unmasked ones too",
    )
    for name, meaning in (
        ("unmasked", "runs in which the hub reads this hospital's own update"),
        ("weights", "downloads of the models that this hospital helped to train"),
        ("counts", "telling the hub roughly how many patients have each label"),
        ("only-private", "refuse runs without differential privacy"),
    ):
        allow.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=meaning)
    for name in ("epsilon", "delta"):
        allow.add_argument(f"--{name}", type=float, help="the budget of all private runs together")
    allow.set_defaults(command=_allow)
    trust = commands.add_parser("trust", help="accept another hospital's new key")
    trust.add_argument("hospital", metavar="HOSPITAL", help="its name")
    trust.add_argument("fingerprint", metavar="FINGERPRINT", help="as `conferra-node status` shows it there")
    trust.set_defaults(command=_trust)


def _allow(options: argparse.Namespace) -> None:
    chosen = {name: getattr(options, name, None) for name in Permissions.model_fields}
    changes = {name: value for name, value in chosen.items() if value is not None}
    membership.allow(options.task, options.policy and Policy(options.policy), **changes)
    print(describe_permissions(NodeState.load(), options.task))


def describe_permissions(state: NodeState, task: str) -> str:
    allowed, (epsilon, delta) = state.permissions_for(task), spent(open_ledger(), task)
    answers = {
        "Counts of patients": allowed.counts and not allowed.only_private,
        "Downloads of weights": allowed.weights,
        "Runs without differential privacy": not allowed.only_private,
    }
    lines = [f"{what}: {'allowed' if yes else 'refused'}." for what, yes in answers.items()]
    budget = f"Spent: epsilon {epsilon:g} of {allowed.epsilon:g}, delta {delta:g} of {allowed.delta:g}."
    return "\n".join([allowed.policy.meaning, *lines, budget])


def _trust(options: argparse.Namespace) -> None:
    pins.trust(open_ledger(), options.hospital, options.fingerprint)
    print(f"From now on, only that key is accepted for {options.hospital}.")
