"""Sessions over the Debug Adapter Protocol."""

import os
import socket
import subprocess

import pytest
from debug_kit import DRYPOD, PATIENCE, SCRIPTS, line_of
from editor import Editor

RING = SCRIPTS / "ring.py"
SOURCE = {"path": str(RING)}


def ring(address, kernel, *options, **keywords):
    return Editor(address, "--pod", "v5e:4", *options, RING, kernel, **keywords)


def start(editor):
    editor.attach()
    editor.configurationDone()


def await_stop(editor, reason):
    """Returns the thread and its innermost frame."""
    stop = editor.await_event("stopped")
    assert (stop.reason, stop.allThreadsStopped) == (reason, True)
    return stop.threadId, editor.stackTrace(threadId=stop.threadId).stackFrames[0]


def resume(editor, thread):
    getattr(editor, "continue")(threadId=thread)


def await_exit(editor, thread):
    resume(editor, thread)
    status = editor.await_event("exited").exitCode
    editor.await_event("terminated")
    editor.disconnect()
    assert editor.process.wait(PATIENCE) == status
    return status


def evaluate(editor, frame, expression):
    return editor.evaluate(expression=expression, frameId=frame.id).result


def members(editor, parent):
    return {
        each.name: each
        for each in editor.variables(variablesReference=parent.variablesReference).variables
    }


def scopes(editor, frame):
    return {scope.name: members(editor, scope) for scope in editor.scopes(frameId=frame.id).scopes}


@pytest.mark.parametrize(("address", "hosts"), [("stdio", 1), (0, 2)])
def test_an_editor_stops_steps_and_unfolds_arrays(address, hosts):
    with ring(address, "correct", "--hosts", hosts) as editor:
        wanted = [{"line": line_of(RING, "send"), "condition": "chip == 3"}, {"line": 2}]
        answers = editor.setBreakpoints(source=SOURCE, breakpoints=wanted).breakpoints
        assert [answer.verified for answer in answers] == [True, False]
        start(editor)
        thread, frame = await_stop(editor, "breakpoint")
        assert (frame.source.path, frame.line) == (str(RING), line_of(RING, "send"))
        names = {each.id: each.name for each in editor.threads().threads}
        assert (len(names), names[thread].startswith("chip 3 ")) == (4, True)

        editor.next(threadId=thread)
        thread, frame = await_stop(editor, "step")
        assert frame.line == line_of(RING, "finish")
        shown = scopes(editor, frame)
        assert shown["Semaphores"]["sent"].value == "4096 bytes"
        assert any("landed on chip 0" in dma.value for dma in shown["DMAs in flight"].values())
        rows = members(editor, shown["Refs"]["x"])
        assert (len(rows), members(editor, rows["[7]"])["[127]"].value) == (8, "4.0")
        assert evaluate(editor, frame, "x.sum()") == "4096.0"
        assert evaluate(editor, frame, "print('not a message')") == ""

        editor.setBreakpoints(source=SOURCE, breakpoints=[])
        editor.setFunctionBreakpoints(breakpoints=[{"name": "add", "condition": "chip == 0"}])
        resume(editor, thread)
        thread, frame = await_stop(editor, "breakpoint")
        assert frame.line == line_of(RING, "add")
        editor.stepOut(threadId=thread)
        assert await_stop(editor, "step")[1].line == line_of(RING, "last")
        assert await_exit(editor, thread) == 0
        assert "result [50.0, 30.0, 50.0, 70.0]" in editor.printed


@pytest.mark.parametrize(
    ("kernel", "mark", "status"),
    [("race", "unordered send", 1), ("deadlock", "early wait", 1), ("nan", "divide", 0)],
)
def test_findings_and_nans_are_exceptions(kernel, mark, status):
    with ring("stdio", kernel) as editor:
        offered = [each.filter for each in editor.capabilities.exceptionBreakpointFilters]
        editor.setExceptionBreakpoints(filters=offered)
        start(editor)
        thread, frame = await_stop(editor, "exception")
        assert frame.line == line_of(RING, mark)
        assert editor.exceptionInfo(threadId=thread).exceptionId == kernel
        assert evaluate(editor, frame, "x[0, 0] - chip") == "1.0"
        assert await_exit(editor, thread) == status


def test_a_running_pod_is_paused_watched_and_left():
    with ring(0, "endless") as editor:
        start(editor)
        editor.await_output("running")
        editor.pause(threadId=editor.threads().threads[0].id)
        thread, _ = await_stop(editor, "pause")
        watched = editor.dataBreakpointInfo(name="out").dataId
        editor.setDataBreakpoints(breakpoints=[{"dataId": watched}])
        resume(editor, thread)
        await_stop(editor, "data breakpoint")
    assert editor.process.returncode == 0


def test_a_bad_request_gets_an_error_and_the_session_goes_on():
    with ring("stdio", "correct") as editor:
        assert "not paused" in editor.refusal("next", threadId=1)
        editor.launch(stopOnEntry=True)
        editor.configurationDone()
        thread, frame = await_stop(editor, "entry")
        assert frame.line == line_of(RING, "first")
        assert "no request 'stepBack'" in editor.refusal("stepBack", threadId=thread)
        assert "malformed" in editor.refusal("scopes", frameId="one")
        assert "NameError" in editor.refusal("evaluate", expression="missing", frameId=frame.id)
        assert "is gone" in editor.refusal("variables", variablesReference=999)
        assert await_exit(editor, thread) == 0


def test_a_client_of_another_protocol_does_not_take_the_editors_place():
    def send_http(port):
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            connection.sendall(b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
            assert connection.recv(1) == b""

    with ring(0, "correct", before_attaching=send_http) as editor:
        assert editor.capabilities.supportsDataBreakpoints


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_attach():
    def attach_as_nobody(port):
        request = '{"seq": 1, "type": "request", "command": "threads"}'
        client = f"""exec 3<>/dev/tcp/127.0.0.1/{port} && echo connected
            printf 'Content-Length: {len(request)}\\r\\n\\r\\n{request}' >&3; head -c 7 <&3"""
        ended = subprocess.run(
            ["bash", "-c", client], user=65534, cwd="/", capture_output=True, timeout=PATIENCE
        )
        assert ended.stdout == b"connected\n"

    with ring(0, "correct", before_attaching=attach_as_nobody) as editor:
        assert b"another user" in editor.process.stdout.readline()
        assert editor.capabilities.supportsDataBreakpoints


def test_a_port_that_is_taken_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        ended = subprocess.run(
            [DRYPOD, "debug", "--pod=v5e:4", f"--dap={port}", RING],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    assert (ended.returncode, f"cannot listen on port {port}" in ended.stderr) == (2, True)
