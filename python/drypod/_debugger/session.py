"""Runs, pauses and steps the pod, and decides which of the hosts' stops the user sees."""

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Any

from drypod._debugger import transfers, values
from drypod._debugger.breakpoints import Breakpoint, Breakpoints
from drypod._debugger.cores import Core, CoreId, DebugError, Frame
from drypod._debugger.job import Dispatch, Job
from drypod._debugger.link import Message

_ANY_LINE = Breakpoint()


class Until(enum.Enum):
    """As in a Step of the protocol."""

    OTHER_LINE = enum.auto()
    LINE_LEFT = enum.auto()
    LATER_LINE = enum.auto()
    FUNCTION_LEFT = enum.auto()


@dataclasses.dataclass(frozen=True)
class Pause:
    reason: str  # breakpoint, watch, nan, step, finding or interrupt
    core: Core | None  # with the stack of what has stopped it
    text: str = ""
    breakpoints: Sequence[Breakpoint] = ()
    findings: Sequence[Message] = ()
    is_before: bool = False  # the core has yet to make the access of its finding


class Session:
    """One thread drives it. No call waits for the pod to run: call `poll` after each `wake`.

    `wake` and `show` are as for a Job, which starts when the pod is first resumed.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        wake: Callable[[], None],
        show: Callable[[str, str], None] | None = None,
    ) -> None:
        self.breakpoints = Breakpoints()
        self.catches_nans = False
        self.catches_findings = True
        self.is_running = False
        self.has_shown_error = False
        self._start: Callable[[], Job] = lambda: Job(arguments, wake, show)
        self._wake = wake
        self._job: Job | None = None
        self._numbers: dict[CoreId, int] = {}
        self._own_names: dict[str, Any] = {}
        self._stopped: Core | None = None
        # Calls are inlined, so a line may start with an instruction of a function that it calls.
        # As in gdb, such frames stay hidden until the user steps into them.
        self._hidden: tuple[Frame, ...] = ()
        self._origin: tuple[Frame, ...] = ()  # the stack from which a step has started
        self._stepped_in: Pause | None = None
        # Hosts run side by side, so several may stop before all are paused.
        self._backlog: list[Message] = []
        self._seen: set[Dispatch] = set()  # every host of one stops at its findings
        self._pods_told = 0
        self._action: Message = {}  # what the pod is doing
        self._must_send = False
        self._stops_at_any_line = False

    def resume(self, *, until_any_line: bool = False) -> None:
        self._job = self._job or self._start()
        self._job.stops.extendleft(reversed(self._backlog))
        self._backlog.clear()
        self._stops_at_any_line = until_any_line
        self._run({"resume": True})

    def step(self, core: Core | None, until: Until, depth: int = 0, line: int = 0) -> None:
        """Runs that core alone. If it has ended, all run until one comes to a line.

        The step starts from the frame at that depth, and from that line of it if one is given.
        """
        if core and core == self._stopped and self._hidden and until == Until.OTHER_LINE:
            whole = dataclasses.replace(core, stack=self._hidden + core.stack)
            self._stepped_in = Pause("step", self._hide(whole, len(self._hidden) - 1))
            return self._wake()
        scope = self._inspect(core.id) if core else None
        if not core or not scope or scope.core.state in ("finished", "halted"):
            return self.resume(until_any_line=True)
        self._backlog = [
            stop
            for stop in self._backlog
            if stop["reason"] == "finding" or CoreId(**stop["stream"]["core"]) != core.id
        ]
        self._stops_at_any_line = False
        self._origin = core.stack[depth:]
        start = dataclasses.asdict(self._origin[0]) if self._origin else {}
        start |= {"line": line} if line else {}
        self._run({"step": {"core": core.id._asdict(), "until": until.name, "frame": start}})

    def pause(self) -> Pause:
        self._ask(pause=True)
        cores = list(self.cores().values())
        core = next((core for core in cores if core.state == "paused" and core.stack), None)
        return self._halt(Pause("interrupt", core or next(iter(cores), None)))

    def poll(self) -> Pause | int | None:
        """Returns why the pod has paused, or the job's exit status, or None if it is neither."""
        job = self._job
        if pause := self._stepped_in:
            self._stepped_in = None
            return self._halt(pause)
        if job and job.status is not None:
            self.is_running = False
            return job.status
        if not job or not job.pods or not self.is_running:
            return None
        if job.stops:
            self._ask(pause=True)
            self._must_send = True
        while job.stops:
            if pause := self._consider(job.stops.popleft()):
                return self._halt(pause)
        # A pod that joins during a step stays paused, like all other cores.
        if self._must_send or (len(job.pods) > self._pods_told and "resume" in self._action):
            self._must_send, self._pods_told = False, len(job.pods)
            replies = job.ask(self._seen, settings=self._settings(), **self._action)
            if "step" in self._action and not any(r["streams"] and not r["error"] for r in replies):
                self.resume(until_any_line=True)
        return None

    def update(self) -> None:
        """Call it after a change to the breakpoints, if the pod may be running."""
        self._ask(settings=self._settings())

    def end(self) -> None:
        """Ends the job. A later `resume` starts a new one."""
        if self._job:
            waiting = {stop["dispatch"] for stop in self._backlog if "dispatch" in stop}
            self._job.end(self._seen | waiting, resume=True, settings={})
        self._job = self._stopped = None
        self.is_running = False
        self._backlog.clear()
        self._seen.clear()

    def cores(self) -> dict[int, Core]:
        """Those that are in a kernel, by numbers that they keep from one kernel to the next."""
        cores = {
            core.id: core
            for reply in self._ask(list_cores=True)
            for core in map(Core.of, reply["streams"])
        }
        if self._stopped:
            cores[self._stopped.id] = self._stopped
        numbered = {self.number_of(cores[key]): cores[key] for key in sorted(cores)}
        return dict(sorted(numbered.items()))

    def number_of(self, core: Core) -> int:
        return self._numbers.setdefault(core.id, len(self._numbers) + 1)

    def scope(self, core: Core | None) -> values.Scope:
        if scope := self._inspect(core.id) if core else None:
            return scope
        raise DebugError(f"{core.name} is in no kernel" if core else "no kernel is running")

    def evaluate(self, source: str, core: Core | None) -> Any:
        return values.evaluate(source, self._inspect(core.id) if core else None, self._own_names)

    def transfers(self) -> list[transfers.Transfer]:
        replies = self._ask(list_transfers=True)
        return transfers.in_flight(account for reply in replies for account in reply["accounts"])

    def _ask(self, **request: object) -> list[Message]:
        return self._job.ask((), **request) if self._job else []

    def _run(self, action: Message) -> None:
        self._action = action
        self._stopped, self._hidden = None, ()
        self.is_running = self._must_send = True
        self._wake()

    def _halt(self, pause: Pause) -> Pause:
        while self._job and self._job.stops:
            self._backlog.append(self._job.stops.popleft())
        self.is_running = False
        self._stopped = pause.core
        return pause

    def _settings(self) -> Message:
        points = [point for point in self.breakpoints if point.is_enabled]
        points += [_ANY_LINE] if self._stops_at_any_line else []
        return {
            "breakpoints": [point.message() for point in points],
            "catches_nans": self.catches_nans,
            "catches_findings": self.catches_findings,
        }

    def _inspect(self, core: CoreId) -> values.Scope | None:
        def read(**fields: object) -> Message:
            for reply in self._ask(read={"core": core._asdict(), **fields}):
                if reply["error"]:
                    raise DebugError(reply["error"])
                if reply["lanes"]:
                    return reply
            return {"lanes": ""}

        replies = self._ask(inspect=core._asdict())
        return next((values.Scope(reply, read) for reply in replies if reply["streams"]), None)

    def _consider(self, stop: Message) -> Pause | None:
        reason = stop["reason"]
        if reason == "finding":
            return self._consider_finding(stop)
        core = Core.of(stop["stream"])
        if reason == "nan":
            # A NaN spreads, so nearly every later op would stop too.
            caught, self.catches_nans = self.catches_nans, False
            return Pause(reason, core, stop["text"]) if caught else None
        notes: list[str] = []
        points = [self.breakpoints.get(number) for number in stop["breakpoints"]]
        hit = [point for point in points if point and self._counts(point, core, notes)]
        if hit:
            text = "; ".join(filter(None, [stop["text"], *notes]))
            if reason == "watch":
                return Pause(reason, core, text, hit)
            depth = min(point.depth_in(core.stack) for point in hit)
            return Pause("breakpoint", self._hide(core, depth), text, hit)
        if reason == "step":
            return Pause(reason, self._end_step(core)) if "step" in self._action else None
        has_reached_a_line = self._stops_at_any_line and _ANY_LINE.number in stop["breakpoints"]
        return Pause("step", core) if has_reached_a_line else None

    def _hide(self, core: Core, frames: int) -> Core:
        self._hidden = core.stack[:frames]
        return dataclasses.replace(core, stack=core.stack[frames:])

    def _end_step(self, core: Core) -> Core:
        """It ends in a function that it has started in, or one call further in if that is new."""
        functions = {(frame.file, frame.function) for frame in self._origin}
        for depth, frame in enumerate(core.stack):
            if (frame.file, frame.function) in functions and core.state == "paused":
                return self._hide(core, max(depth - (frame in self._origin), 0))
        return core

    def _consider_finding(self, stop: Message) -> Pause | None:
        if (dispatch := stop.get("dispatch")) is not None:
            if dispatch in self._seen:
                return None
            self._seen.add(dispatch)
        if not stop["findings"]:
            return None
        self.has_shown_error |= any(each["severity"] == "error" for each in stop["findings"])
        core = Core.of(stop["stream"]) if "stream" in stop else None
        if core and (scope := self._inspect(core.id)):
            core = dataclasses.replace(scope.core, stack=core.stack or scope.core.stack)
        return Pause("finding", core, stop["text"], (), stop["findings"], stop["is_before"])

    def _counts(self, point: Breakpoint, core: Core, notes: list[str]) -> bool:
        """As in pdb, a condition that fails to evaluate stops the core."""
        if not point.is_enabled:
            return False
        point.hits += 1
        try:
            if point.condition and not self.evaluate(f"bool({point.condition}\n)", core):
                return False
        except DebugError as error:
            notes.append(f"its condition failed: {error}")
            return True
        if point.to_ignore > 0:
            point.to_ignore -= 1
            return False
        if point.is_temporary:
            self.breakpoints.remove(point)
        return True
