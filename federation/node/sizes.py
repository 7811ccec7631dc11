"""How many numbers a plan's large updates hold."""

from federation.data.splits import FOLDS
from federation.methods import ArchitectureName
from federation.models.architectures import ARCHITECTURES, Backbone
from federation.models.inputs import descriptor_width
from federation.node.outflows import OUTFLOW_OF, Outflow, phases_of
from federation.plan import RunPlan

#: Their sizes depend on what the hub chooses as the run goes on.
_PARTS_OF_NETWORKS = {"last-layer-train", "train-attention", "train-detector"}


def sizes_of(plan: RunPlan) -> dict[str, int]:
    """By phase, for the largest of the plan's networks."""
    phases, sizes = phases_of(plan), {}
    features = max(ARCHITECTURES[name].features for name in plan.architectures) + descriptor_width(plan)
    inputs = max(ARCHITECTURES[name].head_features for name in plan.architectures)
    for phase in phases - _PARTS_OF_NETWORKS:
        match OUTFLOW_OF[phase]:
            case Outflow.CENSUS:
                sizes[phase] = 2 * FOLDS * features
            case Outflow.MOMENTS if phase == "moments":
                sizes[phase] = FOLDS * (inputs + 1) * ((inputs + 2) // 2 + len(plan.task.labels))
            case Outflow.WEIGHTS | Outflow.OWN_WEIGHTS:
                sizes[phase] = _parameters(plan.architecture) * (2 if phase == "controlled-train" else 1)
            case Outflow.TRANSFER | Outflow.OWN_MODEL:
                sizes[phase] = max(map(_parameters, plan.architectures))
    return sizes


def _parameters(name: ArchitectureName) -> int:
    return sum(shape.numel() for shape in Backbone.parameter_shapes(name).values())
