"""Keeping the pool in step with the workers of a Dask cluster."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from distributed import Client

from wattnas.engine.workers.agent import LEASE_SECONDS, Agent, Terms
from wattnas.engine.workers.pool import Workers
from wattnas.engine.workers.sites import Site, choose_gauge, hardware_of
from wattnas.engine.workers.station import Station
from wattnas.engine.workers.worker import WorkerLostError
from wattnas.errors import UserError

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1.0
_SILENT_SCHEDULER_SECONDS = 30.0
_STRAGGLER_SECONDS = 15.0
_RENEWAL_SECONDS = LEASE_SECONDS / 6


class Cluster:
    """A thread watches the scheduler's list of workers, and one more minds each of them."""

    def __init__(self, client: Client, terms: Terms, pool: Workers) -> None:
        assert client.scheduler
        self._client, self._terms, self._pool = client, terms, pool
        self._address = client.scheduler.address
        self._stations: dict[str, Station] = {}
        self._unheard: set[Station] = set()
        self._started, self._closed = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def gather(self, measure_on: str | None, wait_seconds: float) -> Site:
        """Wait until there are workers to train and to measure; returns the measuring kind."""
        start, told = time.monotonic(), False
        self._look()
        self._watcher.start()
        while True:
            self._pool.check()
            waited, sites = time.monotonic() - start, self._pool.sites
            if not self._unheard or waited > _STRAGGLER_SECONDS:
                gauge = choose_gauge(sites, measure_on)
                if gauge and any(each.trains for each in sites):
                    self._started.set()
                    return gauge
                lack = "to train" if gauge or not sites else f"named or built like {measure_on}"
                found = f" (it has {hardware_of(sites)})" if sites else ""
                problem = f"The scheduler at {self._address} has no free worker {lack}{found}."
                if waited > wait_seconds and not self._unheard:
                    raise UserError(f"{problem} Start one with `dask worker`.")
                if not told:
                    logger.warning(f"{problem} Waiting up to {wait_seconds:g} s.")
                    told = True
            time.sleep(0.05)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            stations = [*self._stations.values()]
        for station in stations:
            station.leave()
        with ThreadPoolExecutor(len(stations) or 1) as threads:
            list(threads.map(Station.dismiss, stations))

    def _watch(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            self._look()

    def _look(self) -> None:
        present = self._present()
        with self._lock:
            if not self._closed.is_set():
                self._follow(present)

    def _follow(self, present: set[str]) -> None:
        for address, station in [*self._stations.items()]:
            if address not in present:
                station.leave()
            # One that only fell silent is asked again. One that was refused is not, while it lives.
            if station.gone.done() and not (station.gone.result() and address in present):
                del self._stations[address]
        for address in present - self._stations.keys():
            station = self._stations[address] = Station(self._client, address, self._terms)
            self._unheard.add(station)
            threading.Thread(target=self._mind, args=(address, station), daemon=True).start()

    def _present(self) -> set[str]:
        """`Client.scheduler_info` would hide a lost scheduler behind its last answer."""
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

    def _mind(self, address: str, station: Station) -> None:
        try:
            with suppress(WorkerLostError):
                self._employ(address, station)
            if refusal := station.gone.result():
                if self._started.is_set() and any(each.trains for each in self._pool.sites):
                    logger.warning(refusal)
                else:
                    self._pool.stop(UserError(refusal))
                station.dismiss()
        finally:
            self._unheard.discard(station)

    def _employ(self, address: str, station: Station) -> None:
        """From when it is free until it is gone."""
        while not (workers := station.enlist()):
            self._unheard.discard(station)
            wait([station.gone], _RENEWAL_SECONDS)
        self._pool.join(workers)
        self._unheard.discard(station)
        self._announce(f"The worker {address} has joined.")
        try:
            while not wait([station.gone], _RENEWAL_SECONDS).done:
                station.ask(Agent.renew)
        finally:
            self._pool.leave(workers)
            self._announce(f"The worker {address} has left. What it was doing goes to another.")

    def _announce(self, news: str) -> None:
        if self._started.is_set() and not self._closed.is_set():
            logger.info(news)
