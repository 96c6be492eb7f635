"""`STARTD_CRON` scripts, whose output becomes part of the machine's ad."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Callable, Mapping
from typing import Final, NamedTuple

from kuntur.classad.ad import Ad
from kuntur.classad.parser import parse
from kuntur.config.settings import Config
from kuntur.errors import KunturError
from kuntur.model.jobs import Exit
from kuntur.submit.arguments import argument_attribute, split_new, split_old
from kuntur.worker.commands import CronAds
from kuntur.worker.environment import variables_in
from kuntur.worker.slot import SELECTORS

log = logging.getLogger(__name__)

MOST_LINE_BYTES: Final = 2**16
MOST_ATTRIBUTES: Final = 1000
_PATIENCE: Final = 300.0
_SHORTEST_PAUSE: Final = 1.0


class Script(NamedTuple):
    name: str
    argv: list[str]
    env: dict[str, str]
    cwd: str | None
    mode: str  # periodic, waitforexit or oneshot
    period: float
    timeout: float | None
    prefix: str
    rerun: bool  # at a reconfig


def scripts_in(config: Config) -> list[Script]:
    names = {name.lower(): name for name in config.names("STARTD_CRON_JOBLIST")}
    scripts = (_script(config, name) for name in names.values())
    return [script for script in scripts if script.mode != "ondemand"]


def _script(config: Config, name: str) -> Script:
    stem = f"STARTD_CRON_{name}_"
    mode = (config.text(stem + "MODE") or "periodic").lower()
    period = config.duration(stem + "PERIOD", 0.0)
    executable = config.text(stem + "EXECUTABLE")
    if executable is None or (mode == "periodic" and period <= 0):
        missing = stem + ("PERIOD" if executable else "EXECUTABLE")
        raise KunturError(
            f"STARTD_CRON_JOBLIST names {name}, and {missing} is not set",
            fix=f"add {missing} = {'5m' if executable else '/path/to/script'}",
            place=config.place("STARTD_CRON_JOBLIST"),
        )
    try:
        form, text = argument_attribute(config.text(stem + "ARGS") or "")
    except KunturError as error:
        raise KunturError(error.problem, fix=error.fix, place=config.place(stem + "ARGS")) from None
    hasty = mode == "periodic" and config.boolean(stem + "KILL")
    timeout = config.duration(stem + "TIMEOUT", period if hasty else max(period, _PATIENCE))
    return Script(
        name,
        [executable, *(split_old(text) if form == "Args" else split_new(text))],
        variables_in(config, stem + "ENV"),
        config.text(stem + "CWD"),
        mode,
        period,
        None if mode == "waitforexit" else timeout,
        config.text(stem + "PREFIX") or "",
        config.boolean(stem + "RECONFIG_RERUN"),
    )


class Cron:
    def __init__(self, environ: Mapping[str, str], tell: Callable[[CronAds], None]) -> None:
        self._environ = environ
        self._tell = tell
        self._runners: dict[str, _Runner] = {}

    def run(self, scripts: list[Script]) -> None:
        """A script that a reconfig left as it was is not disturbed."""
        old, self._runners = self._runners, {}
        for script in scripts:
            runner = old.get(script.name)
            if runner and runner.script == script and not script.rerun:
                self._runners[script.name] = old.pop(script.name)
            else:
                self._runners[script.name] = _Runner(script, self._environ, self._tell)
        for name, runner in old.items():
            runner.task.cancel()
            if name not in self._runners:
                self._tell(CronAds(name, []))

    async def first_outputs(self) -> None:
        for runner in self._runners.values():
            await runner.has_told.wait()

    async def close(self) -> None:
        tasks = [runner.task for runner in self._runners.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Runner:
    def __init__(
        self, script: Script, environ: Mapping[str, str], tell: Callable[[CronAds], None]
    ) -> None:
        self.script = script
        self.has_told = asyncio.Event()
        self._environ = {**environ, **script.env}
        self._tell = tell
        self._ads: dict[str, Ad] = {}  # by the tag on the line that ends each
        self._problem = self._misprint = self._complaint = ""
        self.task = asyncio.create_task(self._repeat())

    async def _repeat(self) -> None:
        script, loop = self.script, asyncio.get_running_loop()
        while True:
            began = loop.time()
            self._report(await self._run_once())
            if script.mode == "oneshot":
                return
            if script.mode == "periodic":
                await asyncio.sleep(script.period - (loop.time() - began) % script.period)
            else:
                await asyncio.sleep(max(script.period, _SHORTEST_PAUSE))

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("the cron script %s %s", self.script.name, problem or "works again")
        self._problem = problem
        self._tell(CronAds(self.script.name, list(self._ads.values()), problem))
        self.has_told.set()

    async def _run_once(self) -> str:
        """Returns what went wrong, if anything."""
        script = self.script
        self._misprint = self._complaint = ""
        try:
            process = await asyncio.create_subprocess_exec(
                *script.argv,
                env=self._environ,
                cwd=script.cwd,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=MOST_LINE_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            return f"could not be started: {script.argv[0]}: {error.strerror}"
        assert process.stdout
        assert process.stderr
        overdue = asyncio.get_running_loop().call_later(script.period, self._report_overdue)
        if script.mode != "periodic":
            overdue.cancel()
        listener = asyncio.create_task(self._listen(process.stderr))
        try:
            async with asyncio.timeout(script.timeout):
                await self._read(process.stdout)
                status = await process.wait()
                await listener
        except TimeoutError:
            return f"hung, and was killed after {script.timeout:g} s"
        except ValueError:
            return (
                f"printed over {MOST_ATTRIBUTES} attributes, or {MOST_LINE_BYTES} bytes in a line"
            )
        finally:
            overdue.cancel()
            listener.cancel()
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        if status:
            ending = Exit(signal=-status) if status < 0 else Exit(status)
            return f"ended with {ending.label}" + (self._complaint and f": {self._complaint}")
        return self._misprint

    def _report_overdue(self) -> None:
        self._report(f"is still running after its period of {self.script.period:g} s")

    async def _listen(self, errors: asyncio.StreamReader) -> None:
        while text := await errors.read(MOST_LINE_BYTES):
            if lines := text.decode(errors="replace").strip().splitlines():
                self._complaint = lines[-1][:200]

    async def _read(self, output: asyncio.StreamReader) -> None:
        ad = Ad()
        async for raw in output:
            line = raw.decode("utf-8-sig", errors="replace").strip()
            if line.startswith("-"):
                tag = next((word for word in line[1:].split() if ":" not in word), "")
                self._keep(tag, ad)
                ad = Ad()
                # A script that never ends shows that it is well by printing.
                self._report(self._misprint if self.script.timeout is None else self._problem)
            elif line and not line.startswith("#"):
                self._take(line, ad)
        if ad.own:
            self._keep("", ad)

    def _keep(self, tag: str, ad: Ad) -> None:
        others = sum(len(each) + 1 for key, each in self._ads.items() if key != tag)
        if others + len(ad) > MOST_ATTRIBUTES:
            raise ValueError(tag)
        self._ads[tag] = ad

    def _take(self, line: str, ad: Ad) -> None:
        name, _, text = (part.strip() for part in line.partition("="))
        if len(ad) > MOST_ATTRIBUTES:
            raise ValueError(name)
        try:
            if not name.isidentifier():
                raise KunturError("it is not NAME = VALUE")
            prefix = "" if name.lower() in SELECTORS else self.script.prefix
            ad[prefix + name] = parse(text, old=True)
        except KunturError as error:
            self._misprint = self._misprint or f"printed {line[:80]!r}: {error.problem}"
