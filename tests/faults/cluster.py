"""Two web processes and two workers, each with a home of its own, and the faults that only they can have."""

from contextlib import ExitStack, contextmanager
from functools import partial

import psycopg

from tests.e2e.processes import wait_for
from tests.faults import faults
from tests.faults.faults import KINDS, accepted, bounce
from tests.faults.members import MAKE_ACCOUNTS, Clinic, Server, Worker, accounts

#: The others need one process, or look at its disk.
CLUSTER_KINDS = {
    name: KINDS[name]
    for name in (
        "node killed before it hears that its update is accepted",
        "websocket cut as the next phase opens",
        "update sent twice at once",
        "update sent again after its phase",
    )
}
kind = partial(faults.kind, kinds=CLUSTER_KINDS)

RECORD_CLOSINGS = """
CREATE TABLE closings (phase bigint);
CREATE FUNCTION record_closing() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN INSERT INTO closings VALUES (NEW.id); RETURN NULL; END $$;
CREATE TRIGGER closings AFTER UPDATE OF closed ON runs_phase FOR EACH ROW EXECUTE FUNCTION record_closing()
"""


class Cluster(Clinic, ExitStack):
    """Nodes are split between the web processes. Admins use the first, and clinicians the second."""

    kinds = CLUSTER_KINDS

    def __init__(self, host, services, files):
        super().__init__()
        self.services, self.files = services, files
        environment = services.environment | files.new_bucket()
        self.webs = [Server(host, f"web {number}", environment) for number in (1, 2)]
        self.workers = [Worker(host, f"worker {number}", environment) for number in (1, 2)]
        self.machines = self.webs + self.workers
        for machine in self.machines:
            self.callback(machine.close)
            machine.begin()
        for machine in self.machines:
            machine.wait_until_ready()
        services.ask(RECORD_CLOSINGS)
        self.callback((shell := Server(host, "shell", environment)).close)
        shell.start("conferra", "shell", "--command", MAKE_ACCOUNTS)
        shell.wait()
        self.admin = accounts(self.webs[0].url, shell.log)[0]
        self.clinician = accounts(self.webs[1].url, shell.log)[1]

    def stored(self, path):
        return self.files.client.get_object(Bucket=self.files.bucket, Key=path)["Body"].read()

    def spent_files(self):
        return [name for name in self.files.names() if name.startswith("portal/runs/")]

    def assert_each_phase_closed_once(self):
        counts = "SELECT count(phase) FROM runs_phase LEFT JOIN closings ON phase = id GROUP BY id"
        assert set(self.services.ask(counts)) == {(1,)}

    def web_of(self, transfer):
        return next(web for web in self.webs if web.port == transfer.port)

    @contextmanager
    def stalling(self, table):
        """Holds up every write to a table. Yields a function that waits for a worker to try one."""
        waiting = (
            "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid) "
            f"WHERE relation = '{table}'::regclass AND NOT granted"
        )

        def stalled():
            [(name,)] = wait_for(lambda: self.services.ask(waiting))
            return next(worker for worker in self.workers if worker.name == name)

        connection = psycopg.connect(self.services.environment["DATABASE_URL"])
        try:
            connection.execute(f"LOCK TABLE {table} IN SHARE MODE")
            yield stalled
        finally:
            connection.close()


def wait_for_the_next_phase(trial, before):
    wait_for(lambda: (run := trial.shown())["deadline"] != before or run["ended"], describe=trial.describe)


@kind("web process killed as it takes in an update", "update")
def _(trial, route, transfer, share):
    web = trial.portal.web_of(transfer.send())
    web.kill()
    transfer.cut()
    web.restart()


@kind("worker killed as it closes a phase", "update", comes_last=True)
def _(trial, route, transfer, share):
    trial.portal.prepare_for_kill()
    before = trial.shown()["deadline"]
    with trial.portal.stalling("runs_phase") as stalled:
        accepted(transfer).deliver()
        (worker := stalled()).kill()
    wait_for_the_next_phase(trial, before)
    worker.restart()


@kind("worker killed during an overlay job", "request")
def _(trial, route, transfer, share):
    portal = trial.portal
    holders = (
        "SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid) "
        "WHERE locktype = 'advisory' AND EXISTS (SELECT FROM cases_overlay WHERE attempts > 0 AND objid = "
        "('x' || substr(encode(sha256(('cases.Overlay ' || id)::bytea), 'hex'), 9, 8))::bit(32)::bigint::oid)"
    )
    assert portal.upload() == 201
    portal.prepare_for_kill()
    unfinished = "SELECT id FROM cases_overlay WHERE stage IN ('waiting', 'drawn')"

    def busy_workers():
        names = portal.services.ask(holders)
        found = [worker for worker in portal.workers if (worker.name,) in names]
        return (found or not portal.services.ask(unfinished)) and [found]

    [busy] = wait_for(busy_workers)
    for worker in busy[:1]:
        bounce(worker)
    transfer.cut()
    return bool(busy)


@kind("Redis killed, and a phase closed without it", "update", comes_last=True)
def _(trial, route, transfer, share):
    before = trial.shown()["deadline"]
    trial.portal.services.redis.kill()
    accepted(transfer).deliver()
    wait_for_the_next_phase(trial, before)
    trial.portal.services.redis.restart()


@kind("PostgreSQL killed as a phase closes", "update", comes_last=True)
def _(trial, route, transfer, share):
    trial.portal.prepare_for_kill()
    with trial.portal.stalling("runs_phase") as stalled:
        accepted(transfer).deliver()
        stalled()
        trial.portal.services.postgres.kill()
    trial.portal.services.postgres.restart()
