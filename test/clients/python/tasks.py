"""A Celery application whose tasks and results outlive a broker restart.

    tasks.py submit COUNT GATE   queue COUNT tasks; the later half wait for the file GATE
    tasks.py work                run a worker, which prints "finished" for each task
    tasks.py collect COUNT       print every result as JSON
"""

import json
import os
import sys
import time

from celery import Celery
from celery.backends.rpc import RPCBackend
from celery.result import ResultSet

RESULTS = "results"


class DurableRPCBackend(RPCBackend):
    """The rpc:// backend with a durable reply queue in place of its transient one."""

    @property
    def binding(self):
        return self.Queue(RESULTS, self.exchange, RESULTS, durable=True, auto_delete=False)


app = Celery(
    "tasks",
    broker=os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/"),
    backend=f"{__name__}:DurableRPCBackend",
)
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    result_persistent=True,
    task_acks_late=True,
    task_publish_retry_policy={"max_retries": 300, "interval_step": 0.2, "interval_max": 0.2},
    worker_redirect_stdouts=False,
)


@app.task(bind=True, name="square")
def square(task, n, gate):
    # However fast the worker is, the gate keeps work outstanding until the restart.
    while gate and not os.path.exists(gate):
        time.sleep(0.01)
    if n % 10 == 0 and task.request.retries < 2:
        raise task.retry(countdown=0.05)
    os.write(sys.stdout.fileno(), b"finished\n")
    return {"square": n * n, "retries": task.request.retries}


def submit(count, gate):
    for n in range(int(count)):
        late = n >= int(count) // 2
        square.apply_async((n, gate if late else None), task_id=f"task-{n}", reply_to=RESULTS)


def work():
    app.worker_main(["worker", "--concurrency=2", "--loglevel=warning"])


def collect(count):
    results = ResultSet([app.AsyncResult(f"task-{n}") for n in range(int(count))])
    print(json.dumps(results.join_native()))


if __name__ == "__main__":
    {"submit": submit, "work": work, "collect": collect}[sys.argv[1]](*sys.argv[2:])
