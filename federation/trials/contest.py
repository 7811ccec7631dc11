"""Several strategies, and the baselines that they should beat, on one split among hospitals."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from federation.errors import ConferraError
from federation.evaluation.scored import Scored
from federation.node.samples import Sample
from federation.plan import RunPlan
from federation.simulation import Simulation
from federation.strategies.evidence.alone import fit_alone
from federation.trials.scoring import accuracy_among, mean_figures, questions_of, score


@dataclass(frozen=True)
class Entrant:
    name: str
    plan: RunPlan
    #: The test scores of one model for all hospitals, by head.
    shared: list[Scored] = field(default_factory=list)
    #: Or those of each hospital's own model.
    own: dict[int, list[Scored]] = field(default_factory=dict)
    #: What was measured, by the names that `--json` gives.
    figures: dict[str, Any] = field(default_factory=dict)
    #: Why it has no model.
    problem: str = ""


@dataclass(frozen=True)
class Contest:
    #: Lends its cache and its ways of reporting. Each entrant trains in a federation of its own.
    setting: Simulation
    shares: Sequence[Sequence[Sample]]
    test: Sequence[Sample]
    clock: Callable[[], float] = time.perf_counter

    def run(self, plans: Mapping[str, RunPlan], *, each_alone: bool = False) -> Iterator[Entrant]:
        """Baselines come first, one pair for each network that the plans use."""
        for architecture, pixels in dict.fromkeys(
            (plan.architecture, plan.pixels) for plan in plans.values()
        ):
            plan = RunPlan(task=self.setting.plan.task, architecture=architecture, pixels=pixels)
            everyone, network = (
                [sample for share in self.shares for sample in share],
                f"{architecture}, {pixels} px",
            )
            # So that no entrant's time includes features which the next one finds in the cache.
            self._simulation(plan).site(everyone).features([*everyone, *self.test])
            yield from self._federated(f"pooled ({network})", plan, [everyone])
            yield self._alone(f"local-only ({network})", plan)
        for name, plan in plans.items():
            yield from self._federated(name, plan, self.shares)
            if each_alone and not plan.is_personal:
                yield self._unfederated(f"{name}, alone", plan)

    def _simulation(self, plan: RunPlan) -> Simulation:
        return Simulation(plan, self.setting.cache, self.setting.progress)

    def _federated(self, name: str, plan: RunPlan, shares: Sequence[Sequence[Sample]]) -> Iterator[Entrant]:
        simulation, began = self._simulation(plan), self.clock()
        try:
            result = simulation.run(shares)
        except ConferraError as error:
            yield Entrant(name, plan, problem=str(error))
            return
        cost = {"seconds": self.clock() - began}
        if len(shares) > 1:
            cost |= {"bytes_sent": simulation.bytes_sent, "bytes_received": simulation.bytes_received}
        if result.shared:
            figures = cost | simulation.test_boxes(result.shared, self.test)
            yield self._measured(
                Entrant(name, plan, simulation.test(result.shared, self.test), figures=figures)
            )
        if own := {at: simulation.test(bundle, self.test) for at, bundle in result.personal.items()}:
            yield self._measured(Entrant(f"{name}, own models", plan, own=own, figures=cost))
        elif plan.is_personal:
            yield Entrant(f"{name}, own models", plan, problem="No hospital had enough patients for one.")

    def _alone(self, name: str, plan: RunPlan) -> Entrant:
        simulation, began = self._simulation(plan), self.clock()
        heads = [list(map(fit_alone, questions_of(simulation.site(share)))) for share in self.shares]
        cost = {"seconds": self.clock() - began}
        own = {at: score(simulation.site(self.test), each) for at, each in enumerate(heads)}
        return self._measured(Entrant(name, plan, own=own, figures=cost))

    def _unfederated(self, name: str, plan: RunPlan) -> Entrant:
        """The strategy itself at each hospital that has enough patients of every label for it."""
        own, began = {}, self.clock()
        for at, share in enumerate(self.shares):
            with suppress(ConferraError):
                simulation = self._simulation(plan)
                own[at] = simulation.test(simulation.train([share]), self.test)
        if not own:
            return Entrant(name, plan, problem="No hospital has enough patients of every label.")
        return self._measured(Entrant(name, plan, own=own, figures={"seconds": self.clock() - began}))

    def _measured(self, entrant: Entrant) -> Entrant:
        models = entrant.own or dict.fromkeys(range(len(self.shares)), entrant.shared)
        site, accuracies, weights = self.setting.site([]), [], []
        for at, model in models.items():
            seen = questions_of(replace(site, samples=self.shares[at]))
            accuracies += [accuracy_among(each, view.samples) for each, view in zip(model, seen, strict=True)]
            weights += [len(self.shares[at])] * len(model)
        scored = entrant.shared or [each for model in entrant.own.values() for each in model]
        figures = mean_figures(scored) | {"own_mix_accuracy": fmean(accuracies, weights)}
        return replace(entrant, figures=figures | {"models": len(entrant.own) or 1} | entrant.figures)
