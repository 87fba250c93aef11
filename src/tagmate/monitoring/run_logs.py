"""Puts a run's id on every line that is logged for it, and logs how each run ended."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from tagmate.config.logs import labelled
from tagmate.core.observing import Facts, Moment, Step, Watcher

log = structlog.get_logger()


class RunLogs(Watcher):
    @contextmanager
    def during(self, step: Step, facts: Facts) -> Iterator[None]:
        if step == "advance":
            labels = {"run": facts["run"].id, "channel": facts["run"].place.channel.folder}
        elif step == "delivery":
            labels = {"run": facts["run_id"], "channel": facts["channel"].folder}
        else:
            yield
            return
        with labelled(labels):
            yield

    def note(self, moment: Moment, facts: Facts) -> None:
        if moment == "run_ended":
            run = facts["run"]
            where = {"run": run.id, "channel": run.place.channel.folder}
            seconds = round(time.time() - run.asked_at, 3)
            log.info("run ended", **where, kind=run.kind, state=facts["state"], seconds=seconds)
