"""Serves the Debug Adapter Protocol to one editor. Each core is a thread."""

import contextlib
import functools
import itertools
import os
import queue
import re
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

from drypod import _interrupts, _library
from drypod._debugger import breakpoints, framing, listener
from drypod._debugger.breakpoints import Breakpoint
from drypod._debugger.cores import Core, DebugError, Frame
from drypod._debugger.link import Message
from drypod._debugger.session import Pause, Session, Until
from drypod._debugger.variables import Variables

_CAPABILITIES = {
    "supportsConfigurationDoneRequest": True,
    "supportsConditionalBreakpoints": True,
    "supportsHitConditionalBreakpoints": True,
    "supportsFunctionBreakpoints": True,
    "supportsDataBreakpoints": True,
    "supportsExceptionInfoRequest": True,
    "supportsTerminateRequest": True,
    "exceptionBreakpointFilters": [
        {"filter": "finding", "label": "Findings", "default": True},
        {"filter": "nan", "label": "The first NaN", "default": False},
    ],
}
_REASONS = {
    "watch": "data breakpoint",
    "nan": "exception",
    "finding": "exception",
    "interrupt": "pause",
}
# An editor can pause only a thread, so there is one even while no kernel runs.
_WHOLE_POD = {"id": 2**31 - 1, "name": "pod"}


def serve(address: str, arguments: Sequence[str]) -> int:
    """Takes a port or "stdio". Returns as `console.interact` does."""
    try:
        if address != "stdio":
            reader, writer, first = listener.await_editor(int(address))
            return Adapter(arguments, reader, writer).run(first)
        # What the user's expressions print must not get into the messages. The reader has a file of
        # its own, since Python cannot exit while a thread holds `sys.stdin`.
        with contextlib.redirect_stdout(sys.stderr), open(1, "wb", closefd=False) as writer:
            return Adapter(arguments, open(0, "rb", closefd=False), writer).run(None)
    except DebugError as error:
        print(f"drypod: --dap: {error}", file=sys.stderr)
        return _library.BAD_INPUT
    except KeyboardInterrupt:
        return _interrupts.INTERRUPTED


class Adapter:
    """All of it runs on one thread, to which the others send tasks.

    The request `setBreakpoints` goes to `_on_set_breakpoints`, and so on. Such a method takes the
    request's arguments, and returns the body of its response.
    """

    def __init__(self, arguments: Sequence[str], reader: BinaryIO, writer: BinaryIO) -> None:
        self._reader, self._writer = reader, writer
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._session = Session(
            arguments,
            lambda: self._tasks.put(self._poll),
            lambda *output: self._tasks.put(functools.partial(self._print, *output)),
        )
        self._sequence = itertools.count(1)
        self._first_line = 1
        self._awaited = {"launch", "configurationDone"}  # before the job starts
        self._stops_on_entry = False
        self._groups: dict[str, list[Breakpoint]] = {}  # each is replaced as a whole
        self._status: int | None = None
        self._is_over = False
        # These hold during one pause.
        self._pause: Pause | None = None
        self._cores: dict[int, Core] = {}
        self._frames: list[Core] = []
        self._variables = Variables()

    def run(self, first: Message | None) -> int:
        if first:
            self._answer(first)
        threading.Thread(target=self._receive, daemon=True).start()
        try:
            while not self._is_over:
                self._tasks.get()()
        finally:
            self._session.end()
        return int(self._session.has_shown_error) if self._status is None else self._status

    def _receive(self) -> None:
        try:
            with contextlib.suppress(OSError):
                while (message := framing.read(self._reader)) is not None:
                    self._tasks.put(functools.partial(self._answer, message))
        except ValueError as error:
            print(f"drypod: the editor broke the protocol: {error}", file=sys.stderr)
            self._status = _library.BAD_INPUT
        self._tasks.put(functools.partial(self._on_disconnect, {}))

    def _send(self, **message: object) -> None:
        with contextlib.suppress(OSError):
            framing.write(self._writer, {"seq": next(self._sequence), **message})

    def _announce(self, event: str, **body: object) -> None:
        self._send(type="event", event=event, body=body)

    def _after_response(self, task: Callable[..., None], *arguments: object) -> None:
        self._tasks.put(functools.partial(task, *arguments))

    def _print(self, text: str, category: str) -> None:
        self._announce("output", category=category, output=text)

    def _answer(self, request: Message) -> None:
        if request.get("type") != "request":
            return
        command = str(request.get("command"))
        name = "_on_" + re.sub("(?=[A-Z])", "_", command).lower()
        result: Message = {"success": False, "body": {}}
        try:
            if not hasattr(self, name):
                raise DebugError(f"drypod has no request {command!r}")
            body = getattr(self, name)(request.get("arguments") or {})
            result = {"success": True, "body": body or {}}
        except DebugError as error:
            result["message"] = str(error)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            result["message"] = f"the arguments of {command!r} are malformed: {error!r}"
        self._send(type="response", request_seq=request.get("seq"), command=command, **result)

    def _poll(self) -> None:
        outcome = self._session.poll()
        if isinstance(outcome, Pause):
            self._show_pause(outcome)
        elif outcome is not None:
            self._status = outcome
            self._announce("exited", exitCode=outcome)
            self._terminate()

    def _terminate(self) -> None:
        self._session.end()
        self._awaited = {"nothing starts it again"}
        self._forget_pause()
        self._announce("terminated")

    def _show_pause(self, pause: Pause) -> None:
        self._pause, self._cores = pause, self._session.cores()
        if pause.text:
            self._print(pause.text.rstrip() + "\n", "console")
        is_entry, self._stops_on_entry = self._stops_on_entry, False
        self._announce(
            "stopped",
            reason="entry" if is_entry else _REASONS.get(pause.reason, pause.reason),
            threadId=self._session.number_of(pause.core) if pause.core else _WHOLE_POD["id"],
            text=pause.text.partition("\n")[0],
            allThreadsStopped=True,
            hitBreakpointIds=[point.number for point in pause.breakpoints],
        )

    def _forget_pause(self) -> None:
        self._pause, self._cores = None, {}
        self._frames.clear()
        self._variables.clear()

    # Starting and ending.

    def _on_initialize(self, arguments: Message) -> Message:
        self._first_line = int(arguments.get("linesStartAt1") is not False)
        self._after_response(self._announce, "initialized")
        return _CAPABILITIES

    def _on_launch(self, arguments: Message) -> None:
        self._stops_on_entry = bool(arguments.get("stopOnEntry"))
        self._start_after("launch")

    _on_attach = _on_launch

    def _on_configuration_done(self, _: Message) -> None:
        self._start_after("configurationDone")

    def _start_after(self, request: str) -> None:
        if self._awaited == {request}:
            self._session.resume(until_any_line=self._stops_on_entry)
        self._awaited.discard(request)

    def _on_terminate(self, _: Message) -> None:
        self._after_response(self._terminate)

    def _on_disconnect(self, _: Message) -> None:
        self._is_over = True

    # Where to stop.

    def _on_set_breakpoints(self, arguments: Message) -> Message:
        path = str(arguments["source"]["path"])
        return self._replace(
            f"file {path}",
            arguments.get("breakpoints") or [],
            lambda wanted: breakpoints.at_line(path, int(wanted["line"]) + 1 - self._first_line),
        )

    def _on_set_function_breakpoints(self, arguments: Message) -> Message:
        return self._replace(
            "functions",
            arguments["breakpoints"],
            lambda wanted: Breakpoint(function=str(wanted["name"])),
        )

    def _on_data_breakpoint_info(self, arguments: Message) -> Message:
        name = str(arguments["name"])
        if not re.match(r"[^\W\d]", name):
            return {"dataId": None, "description": "only a whole ref can be watched"}
        return {"dataId": name, "description": name, "accessTypes": ["write"], "canPersist": True}

    def _on_set_data_breakpoints(self, arguments: Message) -> Message:
        return self._replace(
            "variables",
            arguments["breakpoints"],
            lambda wanted: Breakpoint(variable=str(wanted["dataId"])),
        )

    def _on_set_exception_breakpoints(self, arguments: Message) -> None:
        self._session.catches_findings = "finding" in arguments["filters"]
        self._session.catches_nans = "nan" in arguments["filters"]
        self._session.update()

    def _replace(
        self, group: str, wanted: Sequence[Message], locate: Callable[[Message], Breakpoint]
    ) -> Message:
        for point in self._groups.get(group, []):
            self._session.breakpoints.remove(point)
        points = self._groups[group] = []
        answers = []
        for each in wanted:
            try:
                point = locate(each)
                point.condition = str(each.get("condition") or "")
                if not (hits := str(each.get("hitCondition") or 1).strip()).isdecimal():
                    raise DebugError("a hit count must be a number")
                point.to_ignore = int(hits) - 1
                points.append(self._session.breakpoints.add(point))
                line = {"line": each["line"]} if point.line else {}
                answers.append({"id": point.number, "verified": True, **line})
            except DebugError as error:
                answers.append({"verified": False, "message": str(error)})
        self._session.update()
        return {"breakpoints": answers}

    # Running.

    def _on_continue(self, _: Message) -> Message:
        self._require_pause()
        self._forget_pause()
        self._session.resume()
        return {"allThreadsContinued": True}

    def _on_next(self, arguments: Message) -> None:
        self._step(arguments, Until.LINE_LEFT)

    def _on_step_in(self, arguments: Message) -> None:
        self._step(arguments, Until.OTHER_LINE)

    def _on_step_out(self, arguments: Message) -> None:
        self._step(arguments, Until.FUNCTION_LEFT)

    def _step(self, arguments: Message, until: Until) -> None:
        self._require_pause()
        core = self._cores.get(arguments["threadId"])
        self._forget_pause()
        self._session.step(core, until)

    def _on_pause(self, _: Message) -> None:
        if self._session.is_running:
            self._after_response(self._show_pause, self._session.pause())

    def _require_pause(self) -> Pause:
        if not self._pause:
            raise DebugError("the pod is not paused")
        return self._pause

    # Looking.

    def _on_threads(self, _: Message) -> Message:
        threads = [
            {
                "id": number,
                "name": core.title + ("" if core.state == "paused" else f": {core.activity}"),
            }
            for number, core in self._cores.items()
        ]
        return {
            "threads": threads if threads and self._require_pause().core else [_WHOLE_POD, *threads]
        }

    def _on_stack_trace(self, arguments: Message) -> Message:
        self._require_pause()
        core = self._cores.get(arguments["threadId"])
        if not core:
            return {"stackFrames": [], "totalFrames": 0}
        # A core that is at no line still has refs to show.
        stack = core.stack or (Frame("", 0, core.kernel),)
        frames = []
        for frame in stack[arguments.get("startFrame") or 0 :][: arguments.get("levels") or None]:
            self._frames.append(core)
            frames.append({"id": len(self._frames), "name": frame.function, **self._place(frame)})
        return {"stackFrames": frames, "totalFrames": len(stack)}

    def _place(self, frame: Frame) -> Message:
        if not frame.file:
            return {"line": 0, "column": 0}
        source = {"name": os.path.basename(frame.file), "path": os.path.abspath(frame.file)}
        return {"source": source, "line": frame.line - 1 + self._first_line, "column": 1}

    def _core_of(self, frame: int) -> Core:
        if not 1 <= frame <= len(self._frames):
            raise DebugError("that frame is gone, since the pod has run")
        return self._frames[frame - 1]

    def _on_scopes(self, arguments: Message) -> Message:
        scope = self._session.scope(self._core_of(arguments["frameId"]))
        lists: dict[str, Callable[[], list[tuple[str, Any]]]] = {
            "Refs": lambda: list(scope.refs.items()),
            "Semaphores": lambda: [
                (each.name, f"{each.count} {each.unit}".rstrip()) for each in scope.semaphores
            ],
            "DMAs in flight": lambda: [
                (
                    f"{dma.issuer} at {dma.frame}",
                    f"{dma.text}, pending: {', '.join(dma.semaphores)}",
                )
                for dma in self._session.transfers()
            ],
        }
        scopes = [
            {"name": name, "variablesReference": self._variables.add_list(each), "expensive": False}
            for name, each in lists.items()
        ]
        return {"scopes": scopes}

    def _on_variables(self, arguments: Message) -> Message:
        start, count = arguments.get("start") or 0, arguments.get("count") or 0
        # Only arrays announce indexed children, and they have no others.
        children = self._variables.children(arguments["variablesReference"], start, count)
        is_named = arguments.get("filter") == "named"
        return {
            "variables": [each for each in children if not (is_named and each["name"][0] == "[")]
        }

    def _on_evaluate(self, arguments: Message) -> Message:
        frame = arguments.get("frameId")
        core = self._core_of(frame) if frame else self._require_pause().core
        value = self._session.evaluate(str(arguments["expression"]), core)
        variable = self._variables.describe("", value)
        del variable["name"], variable["value"]
        variable.pop("evaluateName", None)
        return {"result": "" if value is None else str(value), **variable}

    def _on_exception_info(self, _: Message) -> Message:
        pause = self._require_pause()
        kind = pause.findings[0]["kind"] if pause.findings else pause.reason
        return {"exceptionId": kind, "description": pause.text, "breakMode": "always"}
