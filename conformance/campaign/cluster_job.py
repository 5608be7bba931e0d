"""Jobs on a Dask cluster.

Each slice of a batch is one task. Dask runs a task again when its worker dies, and only the one result that comes
back is counted.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from nnconform.backends import registry
from nnconform.backends.registry import Spec
from nnconform.backends.target import Unavailable
from nnconform.conformance.campaign.batch import Batch, Slice
from nnconform.conformance.campaign.local_job import Job, LocalJob
from nnconform.conformance.readiness import prepare
from nnconform.conformance.results.tally import Outcome, Tally
from nnconform.conformance.runner import OLD, Target
from nnconform.graph.errors import InputError

CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 60
NO_WORKER_SECONDS = 10
"""This is long enough for Dask to restart its only worker."""
SLICE_SECONDS = 5.0
"""A slice is longer than on one machine, because the next may go to a worker that has to draw the batch again."""
_RETRIES = 2


@contextlib.contextmanager
def cluster_at(address: str) -> Iterator[tuple[int, Callable[[], Job]]]:
    """How many jobs the cluster can run at once, and a way to start one."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs nnconform's `dask` extra: `pip install '.[dask]'`") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {address!r} is not an address such as tcp://HOST:8786: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise OSError(f"the cluster at {address} has had no worker for {FIRST_WORKER_SECONDS} s") from None
        yield sum(client.nthreads().values()), lambda: _RemoteJob(client)


class _RemoteJob:
    def __init__(self, client: Any) -> None:
        self.connection, theirs = Pipe()
        threading.Thread(target=_relay, args=(client, theirs), daemon=True).start()

    def send(self, batch: Batch) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(replace(batch, slice_seconds=SLICE_SECONDS))

    def signal(self, number: int) -> None:
        """No signal can reach a Dask task, but each task ends soon by itself."""

    def close(self) -> None:
        self.connection.close()


def _relay(client: Any, connection: Connection) -> None:
    with connection, contextlib.suppress(EOFError, OSError):  # The campaign has closed its end.
        connection.send(_ask(client, _oracles_here))
        while True:
            batch = connection.recv()
            specs = [registry.parse(target.text.removesuffix(OLD)) for target in batch.targets]
            connection.send(_ask(client, _run_here, client.id, batch, specs))


def _ask(client: Any, function: Callable[..., Any], *arguments: object) -> Any:
    """The task's result, or why there is none. Left alone, Dask would wait for ever for a new worker."""
    try:
        task, last_worker_at = client.submit(function, *arguments, pure=False, retries=_RETRIES), time.monotonic()
        # Dask's own wait can raise an `UnboundLocalError` as it times out, so it is not used to poll.
        done = threading.Event()
        task.add_done_callback(lambda _: done.set())
        while time.monotonic() < last_worker_at + NO_WORKER_SECONDS:
            with contextlib.suppress(TimeoutError):  # The worker may die before it hands over the result.
                if done.wait(1):
                    return task.result(timeout=NO_WORKER_SECONDS)
            if client.nthreads():
                last_worker_at = time.monotonic()
    except Exception as error:
        return f"a task failed on the cluster: {error!r}"
    return f"the cluster has had no worker for {NO_WORKER_SECONDS} s"


class _Post(threading.local):
    """Each thread of a Dask worker keeps this between tasks. Its job is a separate process, so a crash spares Dask."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self.oracles: dict[str, str] = {}
        self.client = ""
        self.targets: dict[str, Target] = {}


_post = _Post()


def _oracles_here() -> dict[str, str]:
    if not _post.job:
        job = LocalJob()
        _post.oracles, _post.job = job.connection.recv(), job
    return _post.oracles


def _run_here(client: str, batch: Batch, specs: Sequence[Spec]) -> Slice | str:
    if _post.client not in ("", client):  # Another run may have another baseline, or another build of a target.
        _leave()
    _post.client, errors = client, {}
    for target, spec in zip(batch.targets, specs, strict=True):
        try:
            _post.targets[target.text] = _post.targets.get(target.text) or _set_up_here(target, spec)
        except Unavailable as error:
            errors[target.text] = Tally(error=f"did not start on a worker of the cluster: {error}")
    if errors:
        return Slice(Outcome(errors), batch)
    _oracles_here()
    assert _post.job
    try:
        _post.job.send(replace(batch, targets=tuple(_post.targets[target.text] for target in batch.targets)))
        reply: Slice | str = _post.job.connection.recv()
    except (EOFError, OSError):
        _leave()
        raise RuntimeError("a job died") from None
    return reply


def _set_up_here(target: Target, spec: Spec) -> Target:
    here = prepare(spec, print, target.timeout)
    if here.version != target.version:
        raise Unavailable(f"it is {here.version} there, and {target.version} here")
    return replace(target, launch=replace(here.launch, slack=target.launch.slack))


def _leave() -> None:
    if _post.job:
        _post.job.close()
    _post.job, _post.targets = None, {}
