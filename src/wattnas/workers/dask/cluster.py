"""Keeping the pool in step with the workers of a Dask cluster."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from distributed import Client

from wattnas.errors import UserError
from wattnas.workers.config import WorkerLostError
from wattnas.workers.dask.plugin import LEASE_SECONDS, SearchPlugin, WorkerOptions
from wattnas.workers.dask.proxy import WorkerProxy
from wattnas.workers.pool import WorkerPool
from wattnas.workers.slots import WorkerSlot, choose_measuring_slot, hardware_of

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_POLLS = 1.0
_SILENT_SCHEDULER_SECONDS = 30.0
_STRAGGLER_SECONDS = 15.0
_RENEWAL_SECONDS = LEASE_SECONDS / 6


class Cluster:
    """One thread watches the scheduler's list of workers, and one more supervises each worker."""

    def __init__(self, client: Client, options: WorkerOptions, pool: WorkerPool) -> None:
        assert client.scheduler
        self._client, self._options, self._pool = client, options, pool
        self._address = client.scheduler.address
        self._proxies: dict[str, WorkerProxy] = {}
        self._pending: set[WorkerProxy] = set()
        self._started, self._closed = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def wait_for_workers(self, measure_on: str | None, wait_seconds: float) -> WorkerSlot:
        """Wait until there are workers to train and to measure, and return the measuring slot."""
        start, told = time.monotonic(), False
        self._poll()
        self._watcher.start()
        while True:
            self._pool.check()
            waited, slots = time.monotonic() - start, self._pool.slots
            if not self._pending or waited > _STRAGGLER_SECONDS:
                measuring_slot = choose_measuring_slot(slots, measure_on)
                if measuring_slot and any(each.trains for each in slots):
                    self._started.set()
                    return measuring_slot
                is_unmatched = slots and not measuring_slot
                lack = f"named or built like {measure_on}" if is_unmatched else "to train"
                found = f" (it has {hardware_of(slots)})" if slots else ""
                problem = f"The scheduler at {self._address} has no free worker {lack}{found}."
                if waited > wait_seconds and not self._pending:
                    raise UserError(f"{problem} Start one with `dask worker`.")
                if not told:
                    logger.warning(f"{problem} Waiting up to {wait_seconds:g} s.")
                    told = True
            time.sleep(0.05)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            proxies = [*self._proxies.values()]
        for proxy in proxies:
            proxy.leave()
        with ThreadPoolExecutor(len(proxies) or 1) as threads:
            list(threads.map(WorkerProxy.detach, proxies))

    def _watch(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_POLLS):
            self._poll()

    def _poll(self) -> None:
        present = self._present()
        with self._lock:
            if not self._closed.is_set():
                self._update_proxies(present)

    def _update_proxies(self, present: set[str]) -> None:
        for address, proxy in [*self._proxies.items()]:
            if address not in present:
                proxy.leave()
            # A silent worker is tried again. A refused one is not, while the scheduler lists it.
            if proxy.gone.done() and not (proxy.gone.result() and address in present):
                del self._proxies[address]
        for address in present - self._proxies.keys():
            proxy = self._proxies[address] = WorkerProxy(self._client, address, self._options)
            self._pending.add(proxy)
            threading.Thread(target=self._supervise, args=(address, proxy), daemon=True).start()

    def _present(self) -> set[str]:
        """Return the workers' addresses. `Client.scheduler_info` would hide a lost scheduler."""
        client = self._client
        if client.status == "running":
            with suppress(OSError):
                return set(client.nthreads(callback_timeout=_SILENT_SCHEDULER_SECONDS))
        self._pool.stop(
            UserError(
                f"The scheduler at {self._address} is gone. "
                "Start it again; the same command then resumes."
            )
        )
        return set()

    def _supervise(self, address: str, proxy: WorkerProxy) -> None:
        try:
            with suppress(WorkerLostError):
                self._keep_in_pool(address, proxy)
            if refusal := proxy.gone.result():
                if self._started.is_set() and any(each.trains for each in self._pool.slots):
                    logger.warning(refusal)
                else:
                    self._pool.stop(UserError(refusal))
                proxy.detach()
        finally:
            self._pending.discard(proxy)

    def _keep_in_pool(self, address: str, proxy: WorkerProxy) -> None:
        """Wait until the worker is free, and keep it in the pool until it is gone."""
        while not (workers := proxy.attach()):
            self._pending.discard(proxy)
            wait([proxy.gone], _RENEWAL_SECONDS)
        self._pool.join(workers)
        self._pending.discard(proxy)
        self._announce(f"The worker {address} has joined.")
        try:
            while not wait([proxy.gone], _RENEWAL_SECONDS).done:
                proxy.ask(SearchPlugin.renew)
        finally:
            self._pool.leave(workers)
            self._announce(f"The worker {address} has left. What it was doing goes to another.")

    def _announce(self, message: str) -> None:
        if self._started.is_set() and not self._closed.is_set():
            logger.info(message)
