"""Jobs as Celery tasks. A message holds only a job's name: what there is to do is in the database."""

from collections.abc import Callable

from celery import Celery
from django.conf import settings

from portal.cluster.hints import RETRY_SECONDS, Courier
from portal.workers import WORKERS

QUEUE = "conferra"

app = Celery("conferra", broker=settings.CLUSTER.redis_url, fixups=[])
app.conf.update(
    accept_content=["json"],
    task_serializer="json",
    task_default_queue=QUEUE,
    task_ignore_result=True,
    task_publish_retry=False,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_channel_error_retry=True,
    broker_transport_options={"socket_connect_timeout": 2, "interval_max": RETRY_SECONDS},
    # With a limit, the thread pool's late acknowledgements would hold the next hint back.
    worker_prefetch_multiplier=0,
    worker_enable_remote_control=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
)


@app.task(name="conferra.work_off")
def work_off(job: str) -> None:
    WORKERS[job].work_off()


def _wake(jobs: list[str]) -> None:
    for job in jobs:
        work_off.delay(job)


courier = Courier(_wake)


def consume(on_ready: Callable[[], None]) -> None:
    """Blocks for good, and finds Redis again when it has been away."""
    app.WorkController(
        pool_cls="threads",
        # A job runs once at a time in a process, so one thread is always free to pass a hint on to it.
        concurrency=len(WORKERS) + 1,
        ready_callback=lambda consumer: on_ready(),
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
    # Celery has caught the interruption.
    raise KeyboardInterrupt
