"""FedAvg with no training in NVIDIA FLARE's simulator, a process for each client, in its own environment."""

import json
import sys
from pathlib import Path

import timm
from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
from nvflare.client.config import ExchangeFormat
from nvflare.recipe import SimEnv
from torch import nn

from benchmarks.peers.jobs import Job


class Model(nn.Module):
    """FLARE makes the server's model from a class's name."""

    def __init__(self) -> None:
        super().__init__()
        self.body = timm.create_model(Job.timm_name, pretrained=True, num_classes=Job.labels)


if __name__ == "__main__":
    job = Job(**json.loads(Path(sys.argv[2]).read_text()))
    recipe = FedAvgRecipe(
        model={"class_path": "benchmarks.peers.flare_app.Model"},
        min_clients=len(job.shares),
        # A round ends when the next one's model arrives.
        num_rounds=job.rounds + 1,
        train_script=str(Path(__file__).with_name("flare_client.py")),
        train_args=job.folder,
        server_expected_format=ExchangeFormat.PYTORCH,
    )
    recipe.execute(
        SimEnv(num_clients=len(job.shares), num_threads=len(job.shares), workspace_root=job.folder)
    )
