"""Knowledge distillation (Hinton et al. 2015) from a global teacher to a student at each hospital.

The teacher learns by FedAvg, under masks. A student may have any architecture, and stays at its hospital.
"""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from federation.messages import Message
from federation.node.samples import Sample
from federation.node.site import Site
from federation.strategies.gradient.training import balanced, fit, parameter_groups, training_samples
from federation.strategies.personal.mixed import Mixed, Teach
from federation.strategies.personal.own import Own, balanced_loss

SOFTENING = 2.0


def distillation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """The softened teacher's divergence from the student, scaled so that softening keeps its gradient."""
    softened = [(logits / SOFTENING).log_softmax(1) for logits in (student, teacher)]
    return SOFTENING**2 * functional.kl_div(softened[0], softened[1], reduction="batchmean", log_target=True)


class Distil(Teach):
    name = "distil"

    def respond(self, site: Site) -> Message:
        student, (chosen, _) = self.student(site), balanced(site, self.class_weights, self.round)
        task_loss = balanced_loss(chosen)

        def loss(batch: Sequence[Sample]) -> Tensor:
            logits = student(site.images(batch))
            taught = self.head.logits(site.inputs(batch)).to(logits.device)
            return task_loss(logits, batch) + distillation_loss(logits, taught)

        # At once, so that the progress shown does not jump about.
        site.features(training_samples(chosen))
        fit(chosen, parameter_groups(site.plan, student), loss, self.round)
        Own.of(student).save(site, self.round)
        return super().respond(site)


class Distillation(Mixed):
    train = Distil
