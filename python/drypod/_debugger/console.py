"""The debugger's commands, which follow pdb's. The docstring of each is its help."""

import cmd
import inspect
import io
import os
import pprint
import queue
import re
import signal
import sys
from collections.abc import Callable, Sequence

import numpy as np

from drypod import _tables
from drypod._debugger import breakpoints, values
from drypod._debugger.breakpoints import Breakpoint
from drypod._debugger.cores import Core, DebugError, Frame, short_path, source_lines
from drypod._debugger.link import Message
from drypod._debugger.session import Pause, Session, Until

_ALIASES = {
    "a": "args",
    "b": "break",
    "bt": "where",
    "c": "continue",
    "cl": "clear",
    "cont": "continue",
    "d": "down",
    "exit": "quit",
    "h": "help",
    "l": "list",
    "n": "next",
    "q": "quit",
    "r": "return",
    "run": "restart",
    "s": "step",
    "u": "up",
    "unt": "until",
    "w": "where",
}
_LISTED_LINES = 11


def interact(arguments: Sequence[str], main_file: str) -> int:
    """Returns the job's exit status, or after `quit`, 1 if the user has been shown an error."""
    console = Console(arguments, main_file)
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
    _say("Nothing runs until `continue` or `step`. `help` lists the commands.")
    try:
        while console.status is None:
            try:
                console.cmdloop()
            except KeyboardInterrupt:
                _say("\nKeyboardInterrupt")
    finally:
        console.session.end()
    return console.status


def _say(text: str) -> None:
    """A kernel's names and source must not steer the terminal."""
    lines = text.expandtabs().split("\n")
    print(*map(_tables.printable, lines), sep="\n", flush=True)


def _say_table(rows: Sequence[Sequence[str]], if_empty: str) -> None:
    _say(_tables.align(rows) if rows else if_empty)


def _number(word: str, default: int | None = None) -> int:
    if not word and default is not None:
        return default
    if not re.fullmatch(r"[0-9]{1,9}", word.strip()):
        raise DebugError(f"expected a number, but got {word!r}")
    return int(word)


def _describe(frame: Frame, marker: str) -> str:
    place = f"{marker} {short_path(frame.file)}({frame.line}){frame.function}()"
    lines = source_lines(frame.file)[frame.line - 1 : frame.line]
    return "\n".join([place, *(f"-> {line.strip()}" for line in lines)])


class Console(cmd.Cmd):
    prompt = "(drypod) "

    def __init__(self, arguments: Sequence[str], main_file: str) -> None:
        super().__init__()
        self.status: int | None = None  # once it is over
        # A signal handler may put into this kind of queue. True stands for Ctrl-C.
        self._events: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.session = Session(arguments, lambda: self._events.put(False))
        self._main_file = main_file
        self._core: Core | None = None
        self._depth = 0  # of the chosen frame
        self._next_listed: int | None = None
        self._displays: dict[str, str] = {}  # what each last showed

    def precmd(self, line: str) -> str:
        if not sys.stdin.isatty() or line == "EOF":
            _say("" if line == "EOF" else line.rstrip())
        line, *later = line.split(";;")
        self.cmdqueue[:0] = later
        return line

    def parseline(self, line: str) -> tuple[str | None, str | None, str]:
        command, argument, line = super().parseline(line)
        return _ALIASES.get(command or "", command), argument, line

    def emptyline(self) -> bool:
        """At a terminal it repeats the last command. In a file it is only a blank line."""
        return sys.stdin.isatty() and bool(super().emptyline())

    def onecmd(self, line: str) -> bool:
        try:
            super().onecmd("quit" if line == "EOF" else line)
        except DebugError as error:
            _say(f"*** {error}")
        return self.status is not None

    def default(self, line: str) -> None:
        if (value := self.session.evaluate(line.removeprefix("!"), self._core)) is not None:
            _say(repr(value))

    def do_help(self, arg: str) -> None:
        """h(elp) [COMMAND]: lists the commands, or explains one."""
        texts = {
            name.removeprefix("do_"): inspect.getdoc(method) or ""
            for name, method in vars(Console).items()
            if name.startswith("do_")
        }
        if not arg:
            _say_table([text.split("\n")[0].split(": ", 1) for text in texts.values()], "")
            _say("Any other line is Python, with the core's refs as arrays and NumPy as `np`.")
        elif _ALIASES.get(arg, arg) in texts:
            _say(texts[_ALIASES.get(arg, arg)])
        else:
            raise DebugError(f"there is no command {arg!r}")

    # Where to stop.

    def do_break(self, argument: str, *, is_temporary: bool = False) -> None:
        """b(reak) [[FILE:]LINE | FUNCTION][, CONDITION]: stops any core that comes there.

        With no argument, it lists the breakpoints. A condition is Python, such as `chip == 3`.
        """
        if not argument:
            return self._list_breakpoints()
        place, _, condition = argument.partition(",")
        self._add(self._locate(place.strip()), condition, is_temporary=is_temporary)

    def do_tbreak(self, argument: str) -> None:
        """tbreak ...: as `break`, for one stop."""
        self.do_break(argument, is_temporary=True)

    def do_watch(self, argument: str) -> None:
        """watch REF[, CONDITION]: stops a core after its store or DMA to that ref."""
        name, _, condition = (word.strip() for word in argument.partition(","))
        if not re.fullmatch(r"[^\W\d]\w*(\.\w+|\[\d+\])*", name):
            raise DebugError("`watch` takes the name of a whole ref, as `args` lists them")
        self._add(Breakpoint(variable=name), condition)

    def do_catch(self, argument: str) -> None:
        """catch nan|finding [off]: stops at the next NaN, or at each new finding (the default)."""
        what, *rest = argument.split() or [""]
        if what not in ("nan", "finding") or rest not in ([], ["on"], ["off"]):
            raise DebugError("`catch` takes `nan` or `finding`, and then `off` to undo it")
        is_on = rest != ["off"]
        if what == "nan":
            self.session.catches_nans = is_on
        else:
            self.session.catches_findings = is_on
        target = "the next NaN" if what == "nan" else "findings"
        _say(f"Will {'' if is_on else 'not '}stop at {target}")

    def do_condition(self, argument: str) -> None:
        """condition NUMBER [CONDITION]: changes or removes a breakpoint's condition."""
        number, _, condition = argument.partition(" ")
        self._breakpoint(number).condition = breakpoints.check_condition(condition)

    def do_ignore(self, argument: str) -> None:
        """ignore NUMBER [COUNT]: lets cores pass a breakpoint that many times."""
        number, _, count = argument.partition(" ")
        self._breakpoint(number).to_ignore = _number(count, 0)

    def do_disable(self, argument: str) -> None:
        """disable NUMBER...: turns breakpoints off."""
        for point in list(map(self._breakpoint, argument.split() or [""])):
            point.is_enabled = False

    def do_enable(self, argument: str) -> None:
        """enable NUMBER...: turns them on again."""
        for point in list(map(self._breakpoint, argument.split() or [""])):
            point.is_enabled = True

    def do_clear(self, argument: str) -> None:
        """cl(ear) [NUMBER... | FILE:LINE]: deletes those breakpoints, or all."""
        points = list(self.session.breakpoints)
        if ":" in argument:
            place = self._locate(argument).place
            points = [point for point in points if point.place == place]
            if not points:
                raise DebugError(f"there is no breakpoint {place}")
        elif argument:
            chosen = list(map(self._breakpoint, argument.split()))
            points = [point for point in points if point in chosen]
        for point in points:
            self.session.breakpoints.remove(point)
            _say(f"Deleted {point.title.lower()} {point.place}")

    # Running.

    def do_continue(self, _: str) -> None:
        """c(ontinue): runs the whole pod. Ctrl-C pauses it."""
        self._run(self.session.resume)

    def do_step(self, _: str) -> None:
        """s(tep): runs this core alone to another line, into functions too.

        If this core has finished, or there is none yet, all run until one comes to a line.
        """
        self._depth = 0
        self._step(Until.OTHER_LINE)

    def do_next(self, _: str) -> None:
        """n(ext): runs this core alone until it has left this line."""
        self._step(Until.LINE_LEFT)

    def do_until(self, argument: str) -> None:
        """unt(il) [LINE]: runs this core alone to a later line, and so out of a loop."""
        self._step(Until.LATER_LINE, _number(argument, 1) - 1)

    def do_return(self, _: str) -> None:
        """r(eturn): runs this core alone until it has left this function."""
        self._step(Until.FUNCTION_LEFT)

    def do_restart(self, _: str) -> None:
        """restart: ends the program, and keeps the breakpoints for a new run."""
        if {"OMPI_COMM_WORLD_RANK", "SLURM_STEP_ID"} & os.environ.keys():
            raise DebugError("the ranks of mpirun or srun cannot be started again")
        self.session.end()
        self._select(None)
        _say("The program will start again.")

    def do_quit(self, _: str) -> None:
        """q(uit): ends the program, as the end of the input does."""
        self.status = int(self.session.has_shown_error)

    # Looking.

    def do_cores(self, argument: str) -> None:
        """cores [WORDS]: lists the cores that are in a kernel, or the rows with those words."""
        rows = [
            (
                f"{'*' if self._core and core.id == self._core.id else ' '} {number}",
                core.title,
                str(core.stack[0]) if core.stack else core.kernel,
                core.activity,
            )
            for number, core in self.session.cores().items()
        ]
        pattern = re.compile(rf"(?<!\w){re.escape(argument)}(?!\w)" if argument else "")
        _say_table([row for row in rows if pattern.search(" ".join(row[1:]))], "No such cores")

    def do_core(self, argument: str) -> None:
        """core [NUMBER | NAME]: turns to one of them. `core chip 3` is that chip's first."""
        if argument:
            named = (
                core
                for number, core in self.session.cores().items()
                if str(number) == argument or f"{core.name} ".startswith(f"{argument} ")
            )
            if not (core := next(named, None)):
                raise DebugError(f"no core {argument!r} is in a kernel; `cores` lists them")
            self._select(core)
        self._show_core()

    def do_where(self, _: str) -> None:
        """w(here): prints this core's stack, with the innermost call last."""
        for depth, frame in reversed(list(enumerate(self._stack()))):
            _say(_describe(frame, ">" if depth == self._depth else " "))

    def do_up(self, argument: str) -> None:
        """u(p) [COUNT]: turns to the caller."""
        self._move(_number(argument, 1), "Oldest frame")

    def do_down(self, argument: str) -> None:
        """d(own) [COUNT]: turns back."""
        self._move(-_number(argument, 1), "Newest frame")

    def do_list(self, argument: str) -> None:
        """l(ist) [FIRST[, LAST] | .]: prints the source around this line, and then what follows."""
        frame, file = self._frame(), self._current_file()
        if not (lines := source_lines(file)):
            raise DebugError(f"{short_path(file)} is no file that can be read")
        start, _, end = argument.partition(",")
        centre = _number(start) if start not in ("", ".") else frame.line if frame else 1
        first = max(centre if end else centre - _LISTED_LINES // 2, 1)
        if not argument and self._next_listed:
            first = self._next_listed
        last = _number(end, first + _LISTED_LINES - 1)
        last += first if last < first else 0
        marked = {p.line for p in self.session.breakpoints if p.file == os.path.realpath(file)}
        for number, line in enumerate(lines[first - 1 : last], first):
            arrow = "->" if frame and number == frame.line else ""
            _say(f"{number:3} {'B' if number in marked else ' '}{arrow:2} {line}".rstrip())
        if last > len(lines):
            _say("[EOF]")
        self._next_listed, self.lastcmd = last + 1, "list"

    def do_args(self, _: str) -> None:
        """a(rgs): lists this core's refs."""
        refs = self.session.scope(self._core).refs.values()
        _say_table([(ref.name, ref.type_name, ref.description) for ref in refs], "No refs")

    def do_p(self, argument: str) -> None:
        """p EXPRESSION: prints its value.

        Refs are NumPy arrays, and semaphores numbers. `chip`, `core`, `subcore` and `program_id`
        say where this core is.
        """
        _say(repr(self.session.evaluate(argument, self._core)))

    def do_pp(self, argument: str) -> None:
        """pp EXPRESSION: as `p`, with every element of an array."""
        with np.printoptions(threshold=sys.maxsize):
            _say(pprint.pformat(self.session.evaluate(argument, self._core)))

    def do_whatis(self, argument: str) -> None:
        """whatis EXPRESSION: prints its type."""
        refs = self.session.scope(self._core).refs if self._core else {}
        if ref := refs.get(values.user_name(argument)):
            return _say(f"{ref.type_name}, {ref.description}")
        _say(str(type(self.session.evaluate(argument, self._core))))

    def do_display(self, argument: str) -> None:
        """display [EXPRESSION]: prints it at each stop, if it has changed."""
        for source in [argument] if argument else self._displays:
            self._displays[source] = ""
        self._show_displays()

    def do_undisplay(self, argument: str) -> None:
        """undisplay [EXPRESSION]: undoes that, for one or for all."""
        if argument and argument not in self._displays:
            raise DebugError(f"{argument} is not displayed")
        for source in [argument] if argument else list(self._displays):
            del self._displays[source]

    def do_semaphores(self, _: str) -> None:
        """semaphores: lists this core's, with their counts."""
        counts = self.session.scope(self._core).semaphores
        _say_table([(each.name, f"{each.count} {each.unit}") for each in counts], "No semaphores")

    def do_dmas(self, _: str) -> None:
        """dmas: lists the pod's DMAs in flight, with the semaphores yet to be waited on."""
        rows = [
            (dma.issuer, str(dma.frame or ""), dma.text, f"pending: {', '.join(dma.semaphores)}")
            for dma in self.session.transfers()
        ]
        _say_table(rows, "No DMAs in flight")

    def _frame(self) -> Frame | None:
        return self._core.stack[self._depth] if self._core and self._core.stack else None

    def _stack(self) -> Sequence[Frame]:
        if not self._core or not self._core.stack:
            raise DebugError(
                f"{self._core.name} is at no line" if self._core else "no core is paused"
            )
        return self._core.stack

    def _current_file(self) -> str:
        frame = self._frame()
        if not frame and not self._main_file:
            raise DebugError("there is no current file yet, so name one")
        return frame.file if frame else self._main_file

    def _move(self, count: int, complaint: str) -> None:
        stack = self._stack()
        depth = min(max(self._depth + count, 0), len(stack) - 1)
        if depth == self._depth:
            raise DebugError(complaint)
        self._depth, self._next_listed = depth, None
        _say(_describe(stack[depth], ">"))

    def _locate(self, place: str) -> Breakpoint:
        file, colon, line = place.rpartition(":")
        if line.strip().isdecimal():
            return breakpoints.at_line(file if colon else self._current_file(), _number(line))
        if not re.fullmatch(r"[^\W\d][\w.<>]*(::\w+)*", place):
            raise DebugError(f"{place!r} is neither [FILE:]LINE nor the name of a function")
        return Breakpoint(function=place)

    def _add(self, point: Breakpoint, condition: str, *, is_temporary: bool = False) -> None:
        point.condition, point.is_temporary = condition, is_temporary
        self.session.breakpoints.add(point)
        _say(f"{point.title} {point.place}")

    def _breakpoint(self, word: str) -> Breakpoint:
        if point := self.session.breakpoints.get(_number(word)):
            return point
        raise DebugError(f"there is no breakpoint {word}")

    def _list_breakpoints(self) -> None:
        def notes(point: Breakpoint) -> str:
            shown = {
                f"if {point.condition}": point.condition,
                "temporary": point.is_temporary,
                "disabled": not point.is_enabled,
                f"ignores {point.to_ignore} more": point.to_ignore,
                f"hits: {point.hits}": True,
            }
            return ", ".join(note for note, holds in shown.items() if holds)

        rows = [(point.title, point.place, notes(point)) for point in self.session.breakpoints]
        _say_table(rows, "No breakpoints")

    def _select(self, core: Core | None) -> None:
        self._core, self._depth, self._next_listed = core, 0, None

    def _step(self, until: Until, line: int = 0) -> None:
        self._run(lambda: self.session.step(self._core, until, self._depth, line))

    def _run(self, start: Callable[[], None]) -> None:
        previous = signal.signal(signal.SIGINT, lambda *_: self._events.put(True))
        try:
            start()
            outcome = None
            while outcome is None:
                outcome = self.session.pause() if self._events.get() else self.session.poll()
        finally:
            signal.signal(signal.SIGINT, previous)
        if isinstance(outcome, Pause):
            return self._show_pause(outcome)
        for point in self.session.breakpoints:
            if point.is_enabled and point.hits == 0:
                _say(f"No core came to {point.title.lower()} {point.place}.")
        _say(f"The program exited with status {outcome}.")
        self.status = outcome

    def _show_pause(self, pause: Pause) -> None:
        self._select(pause.core)
        if pause.reason == "finding":
            _say(pause.text.rstrip() + "\n")
        elif pause.reason == "interrupt":
            _say("\nThe pod is paused.")
        elif pause.reason != "step":
            cause = ", ".join(point.title for point in pause.breakpoints) or "NaN"
            _say(f"{cause}: {pause.text}" if pause.text else cause)
        if pause.core or pause.reason == "interrupt":
            self._show_core("before the access" if pause.is_before else "")
        if pause.is_before:
            self._show_other_culprit(pause.findings[0]["sites"])
        if pause.reason == "step" and pause.core and pause.core.state == "waiting":
            _say("The other cores are paused. Step one of them, or `continue`.")
        self._show_displays()

    def _show_other_culprit(self, sites: Sequence[Message]) -> None:
        places = {(site["chip"], Frame.of(site["stack"][0])) for site in sites if site["stack"]}
        for number, core in self.session.cores().items():
            is_held = core.state == "paused" and core.stack and core != self._core
            if is_held and (core.id.chip, core.stack[0]) in places:
                _say(f"`core {number}` is {core.name}, before the other one at {core.stack[0]}.")

    def _show_core(self, if_paused: str = "") -> None:
        if not (core := self._core):
            return _say("No kernel is running.")
        note = if_paused if core.state == "paused" else core.activity
        _say(f"[{core.title}] {note}".rstrip())
        if frame := self._frame():
            _say(_describe(frame, ">"))

    def _show_displays(self) -> None:
        for source, old in self._displays.items():
            try:
                new = repr(self.session.evaluate(source, self._core))
            except DebugError as error:
                new = f"** {error} **"
            if new != old:
                _say(f"display {source}: {new}" + (f"  [old: {old}]" if old else ""))
            self._displays[source] = new
