"""Probes and metrics of two web processes and a worker, on real PostgreSQL and Redis."""

import re
from contextlib import ExitStack

import httpx

from tests.e2e.processes import CONFERRA, Process, wait_for
from tests.prometheus import SCRAPER, TOKEN, samples_in

LOGINS = ("conferra_requests_total", "GET", "/login/", "200")


def test_any_process_counts_for_all_and_says_which_service_is_away(services, tmp_path):
    def scraped(client):
        return samples_in(client.get("/metrics", headers=SCRAPER))

    def failing(client):
        return {key[1] for key, value in scraped(client).items() if "check" in key[0] and not value}

    environment = services.environment | {"CONFERRA_METRICS_TOKEN": TOKEN}
    with ExitStack() as running:
        clients = []
        for _ in range(2):
            web = running.enter_context(Process([*CONFERRA, "serve", "--port", "0"], tmp_path, **environment))
            url = web.wait_until(lambda web=web: re.search(r"Conferra is at (\S+)", web.output))[1]
            clients.append(httpx.Client(base_url=url, trust_env=False, timeout=60))
        first, second = clients
        for client in first, first, second:
            client.get("/login/")
        wait_for(lambda: scraped(first).get(LOGINS) == scraped(second).get(LOGINS) == 3, 30)

        wait_for(lambda: failing(first) == {"workers"}, 30)
        running.enter_context(Process([*CONFERRA, "worker"], tmp_path, **environment))
        wait_for(lambda: first.get("/health").status_code == 200)

        for server, away in (
            (services.redis, {"redis", "workers"}),
            (services.postgres, {"database", "migrations"}),
        ):
            server.kill()
            wait_for(lambda away=away: failing(first) == away, 60, lambda: failing(first))
            assert [first.get(f"/health/{probe}").status_code for probe in ("ready", "live")] == [503, 200]
            server.restart()
            wait_for(lambda: first.get("/health").status_code == 200, 60)
