"""K-means within each label over all hospitals, from masked sums (Lloyd 1982).

Two things keep a patient out of the totals. A cluster's patients are counted before its features are summed,
and a small one is dissolved. And every sum gives each patient a fresh weight that the hub cannot know, so two
sums never cancel down to the one patient who changed clusters between iterations, or who joined between runs.
Without masks the hub reads each hospital's part, so a hospital leaves out a cluster where it has only a few.
"""

import torch
from torch import Tensor

from federation.messages import Message
from federation.models.lenses.neighbours import Neighbours
from federation.node.samples import Sample
from federation.node.site import Site, labels_of
from federation.plan import MIN_CELL, MIN_PATIENTS, RunPlan
from federation.strategies.base import Request
from federation.strategies.classical.patients import patient_numbers, secret_weights
from federation.strategies.classical.scaling import Scaling

#: A label starts with a cluster for this many patients, since the clusters will not be equally large.
PATIENTS_EACH = 1.2 * MIN_PATIENTS
MOST_CLUSTERS = 32


class _OnClusters(Request):
    scaling: Scaling
    lens: Neighbours

    def members(self, site: Site) -> tuple[list[Sample], Tensor, Tensor, Tensor]:
        """The images and their points; the cluster of each (cluster, patient) pair; each image's pair."""
        samples, inputs = self.scaling.of(site)
        points, is_foreign = self.lens.place(inputs.double()), self.lens.votes.T[labels_of(samples)] == 0
        nearest = self.lens.distances(points).masked_fill(is_foreign, torch.inf).argmin(1)
        pairs, pair_of = (nearest * len(samples) + patient_numbers(samples)).unique(return_inverse=True)
        return samples, points, pairs // max(len(samples), 1), pair_of

    def counted(self, plan: RunPlan, clusters: Tensor) -> Tensor:
        """Each cluster's patients, or zero if they must be left out."""
        patients = clusters.bincount(minlength=len(self.lens.votes))
        return patients if plan.secure_aggregation else patients * (patients >= MIN_CELL)


class Members(Message):
    patients: Tensor


class CountMembers(_OnClusters):
    name = "members"
    activity = "Counting the patients near each centroid"

    def respond(self, site: Site) -> Members:
        return Members(patients=self.counted(site.plan, self.members(site)[2]))

    def blank(self, plan: RunPlan) -> Members:
        return Members(patients=torch.zeros(len(self.lens.votes), dtype=torch.int64))


class ClusterSums(Message):
    weight: Tensor
    sums: Tensor


class SumClusters(_OnClusters):
    name = "centroids"
    activity = "Moving the centroids"

    def respond(self, site: Site) -> ClusterSums:
        samples, points, clusters, pair_of = self.members(site)
        # A patient counts once in a cluster, however many of their slices lie there.
        by_pair = secret_weights(self, samples, len(clusters)) / pair_of.bincount()
        weights = (by_pair * (self.counted(site.plan, clusters) > 0)[clusters])[pair_of]
        update = self.blank(site.plan)
        update.weight.index_add_(0, clusters[pair_of], weights)
        update.sums.index_add_(0, clusters[pair_of], weights[:, None] * points)
        return update

    def blank(self, plan: RunPlan) -> ClusterSums:
        sums = torch.zeros(self.lens.centroids.shape).double()
        return ClusterSums(weight=torch.zeros(len(sums)).double(), sums=sums)


def without_small_clusters(lens: Neighbours, total: Members) -> Neighbours:
    """Their images go to the clusters that stay, which only grow. Each label keeps at least one."""
    stays = total.patients >= MIN_PATIENTS
    stays[((total.patients[:, None] + 1) * (lens.votes > 0)).argmax(0)] = True
    return lens.model_copy(update={"centroids": lens.centroids[stays], "votes": lens.votes[stays]})


def moved(lens: Neighbours, total: ClusterSums) -> Neighbours:
    """Each label has one vote in all, which its centroids share equally."""
    is_own = (lens.votes > 0).float()
    # Without masks a step goes on when a hospital fails, and a cluster's patients may all have been there.
    weight = total.weight[:, None]
    centroids = torch.where(weight > 0, (total.sums / weight).float(), lens.centroids)
    return lens.model_copy(update={"centroids": centroids, "votes": is_own / is_own.sum(0)})


def split(lens: Neighbours, patients: Tensor, seed: int) -> Neighbours:
    """From one centroid a label to several around it, each of which claims the images in its direction."""
    counts = (patients / PATIENTS_EACH).long().clamp(1, MOST_CLUSTERS)
    centres, votes = (rows.repeat_interleave(counts, 0) for rows in (lens.centroids, lens.votes))
    nudges = torch.randn(centres.shape, generator=torch.Generator().manual_seed(seed))
    nudges *= 0.01 / nudges.norm(dim=1, keepdim=True)
    return lens.model_copy(update={"centroids": centres + nudges, "votes": votes})
