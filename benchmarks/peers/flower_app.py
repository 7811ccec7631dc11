"""FedAvg on Flower's legacy gRPC API. It runs in Flower's own environment, and its server loads no torch."""

import json
import multiprocessing
import os
import sys
import time
from dataclasses import asdict
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import numpy as np
from flwr.client import NumPyClient, start_client
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

from benchmarks.peers.jobs import Job
from benchmarks.peers.usage import Mark, cpu_seconds, peak_megabytes


class Timed(FedAvg):
    """Prints a mark when all clients are there, and after each round. The clock stops to save a model."""

    def __init__(self, job: Job) -> None:
        count = len(job.shares)
        super().__init__(fraction_evaluate=0, min_fit_clients=count, min_available_clients=count)
        self._job, self._moved, self._stopped = job, 0, 0.0

    def configure_fit(self, server_round: int, parameters: Any, client_manager: Any) -> Any:
        orders = super().configure_fit(server_round, parameters, client_manager)
        self._moved += len(orders) * sum(map(len, parameters.tensors))
        if server_round == 1:
            self._mark()
        return orders

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        assert not failures, failures
        self._moved += sum(len(each) for _, result in results for each in result.parameters.tensors)
        parameters, metrics = super().aggregate_fit(server_round, results, failures)
        self._mark()
        if self._job.test:
            began = time.monotonic()
            np.savez(
                self._job.model_file(server_round), *(np.frombuffer(t, "u1") for t in parameters.tensors)
            )
            self._stopped += time.monotonic() - began
        return parameters, metrics

    def _mark(self) -> None:
        pid = os.getpid()
        mark = Mark(time.monotonic() - self._stopped, cpu_seconds(pid), peak_megabytes(pid), self._moved)
        print(json.dumps(asdict(mark)), flush=True)


class Hospital(NumPyClient):
    def __init__(self, learner: Any) -> None:
        self._learner = learner

    def get_parameters(self, config: Any) -> Any:
        return self._learner.weights()

    def fit(self, parameters: Any, config: Any) -> Any:
        self._learner.load(parameters)
        images = self._learner.train()
        return self._learner.weights(), images, {}


def server(job: Job) -> None:
    start_server(server_address=job.address, config=ServerConfig(job.rounds), strategy=Timed(job))


def clients(job: Job) -> None:
    from benchmarks.peers.learner import Learner

    def join(number: int) -> None:
        client = Hospital(Learner(job, number)).to_client()
        start_client(server_address=job.address, client=client, insecure=True, max_retries=None)

    forks = multiprocessing.get_context("fork")
    processes = [forks.Process(target=join, args=[number]) for number in range(len(job.shares))]
    for process in processes:
        process.start()
    wait([process.sentinel for process in processes])
    # The server would wait for ever for a client that has failed.
    if any(process.exitcode for process in processes):
        os._exit(1)


def accuracies(job: Job) -> None:
    from flwr.common import bytes_to_ndarray

    from benchmarks.peers.learner import Learner

    learner = Learner(job, 0)
    for number in range(1, job.rounds + 1):
        learner.load([bytes_to_ndarray(each.tobytes()) for each in np.load(job.model_file(number)).values()])
        print(learner.accuracy())


if __name__ == "__main__":
    roles = {role.__name__: role for role in (server, clients, accuracies)}
    roles[sys.argv[1]](Job(**json.loads(Path(sys.argv[2]).read_text())))
