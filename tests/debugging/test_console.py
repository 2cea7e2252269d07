"""Sessions at the prompt, on TPUs."""

import json
import re
import subprocess

import pytest
from debug_kit import DRYPOD, PATIENCE, SCRIPTS, Debugger, line_of
from kit import MPIRUN, ROOT

HOSTS = pytest.mark.parametrize("hosts", [1, 2])


def ring(kernel, *options, chips=4, **process):
    return Debugger("--pod", f"v5e:{chips}", *options, "ring.py", kernel, **process)


def line(mark):
    return line_of(SCRIPTS / "ring.py", mark)


def at(mark):
    return f"> ring.py({line(mark)})"


def places_of_others(debugger):
    return [row.split("  ")[:4] for row in debugger("cores").split("\n") if row[0] != "*"]


def chip_in(answer):
    return int(re.search(r"(?m)^\[chip (\d+) ", answer)[1])


@HOSTS
def test_a_race_stops_with_both_cores_before_their_accesses(hosts):
    with ring("race", "--hosts", hosts) as debugger:
        stop = debugger("continue")
        assert "error[race]: two unordered accesses to inbox overlap" in stop
        assert "before the access\n" + at("unordered send") in stop
        sender = chip_in(stop)
        assert debugger("p float(x[0, 0])") == f"{sender + 1}.0"

        other = debugger(re.search(r"`(core \d+)` is", stop)[1])
        assert (chip_in(other), at("clear") in other) == ((sender + 1) % 4, True)
        assert debugger("p bool((inbox[2:6] == -1).any())") == "False"

        # The DMA goes first, and the receiver then erases a part of it.
        debugger(f"core chip {sender}")
        debugger("next")
        debugger(f"core chip {(sender + 1) % 4}")
        debugger("next")
        sent = sender + 1.0
        assert debugger("p inbox[:, 0].tolist()") == str([sent] * 2 + [-1.0] * 4 + [sent] * 2)
        assert "The program exited with status 1." in debugger("continue")
        assert debugger.status == 1


@HOSTS
def test_a_deadlock_stops_with_every_core_at_its_wait(hosts):
    with ring("deadlock", "--hosts", hosts) as debugger:
        stop = debugger("continue")
        assert "error[deadlock]: 4 cores wait forever" in stop
        assert at("early wait") in stop
        rows = debugger("cores").split("\n")
        waiting = rf"chip (\d) .* ring.py:{line('early wait')} +waits for 1 on token, which holds 0"
        assert [re.search(waiting, row)[1] for row in rows] == list("0123")
        debugger("core chip 3")
        assert debugger("p chip, token, float(out.min()), float(out.max())") == "(3, 0, 8.0, 8.0)"
        assert "The program exited with status 1." in debugger("continue")


@HOSTS
def test_the_first_nan_stops_at_the_op_that_made_it(hosts):
    with ring("nan", "--hosts", hosts) as debugger:
        debugger("catch nan")
        stop = debugger("continue")
        assert "NaN: arith.divf gives 1024 NaNs, the first at [0, 0], from 0 and 0" in stop
        assert (chip_in(stop), at("divide") in stop) == (2, True)
        assert debugger("p float(x.max()), int(np.count_nonzero(inbox))") == "(3.0, 0)"
        assert debugger("p np.isnan(_result).all(), _operands[1].any()") == "(np.True_, np.False_)"
        assert "result [2.0, 2.0, nan, 2.0]" in debugger("continue")
        assert debugger.status == 0


@HOSTS
def test_one_core_steps_while_the_others_stand(hosts):
    with ring("correct", "--hosts", hosts) as debugger:
        debugger(f"break {line('send')}, chip == 3")
        stop = debugger("continue")
        assert (chip_in(stop), at("send") in stop) == (3, True)
        others = places_of_others(debugger)

        assert at("finish") in debugger("next")
        assert re.search(r"(?m)^sent +4096 bytes$", debugger("semaphores"))
        [dma] = [row for row in debugger("dmas").split("\n") if row.startswith("chip 3")]
        assert f"ring.py:{line('send')}" in dma
        assert dma.endswith("pending: sent, landed on chip 0")
        assert places_of_others(debugger) == others

        debugger("core chip 0")
        assert debugger("p float(inbox[7, 127])") == "4.0"
        assert "result [50.0, 30.0, 50.0, 70.0]" in debugger("continue")


def test_steps_go_into_calls_and_out_of_them():
    with ring("correct") as debugger:
        debugger(f"tbreak {line('call')}, chip == 1")
        assert at("call") in debugger("c")
        assert at("add") in debugger("step")
        stack = debugger("where")
        assert f"ring.py({line('call')})correct()" in stack
        assert debugger("p float(out[0, 0]), float(inbox[0, 0])") == "(2.0, 1.0)"
        assert at("call") in debugger("up")
        assert at("add") in debugger("down")
        assert re.search(rf"(?m)^ {line('add')} +-> +out", debugger("list"))
        debugger("display float(out[0, 0])")
        stop = debugger("return")
        assert at("last") in stop
        assert "display float(out[0, 0]): 3.0  [old: 2.0]" in stop
        assert debugger("break") == "No breakpoints"


def test_a_step_into_a_wait_says_why_it_cannot_pass():
    with ring("correct") as debugger:
        assert at("first") in debugger("step")
        assert at("signal") in debugger("next")
        assert ")neighbour()" in debugger("step")
        assert at("signal") in debugger("return")
        assert at("wait") in debugger("next")
        blocked = debugger("next")
        assert "waits for 1 on token, which holds 0" in blocked
        assert "The other cores are paused" in blocked
        assert "result [50.0, 30.0, 50.0, 70.0]" in debugger("continue")


def test_a_watchpoint_stops_after_stores_and_remote_dmas():
    with ring("correct") as debugger:
        debugger("watch inbox, chip == 2")
        stop = debugger("continue")
        assert "Watchpoint 1: writes inbox[0:8, 0:128] on chip 3" in stop
        assert at("send") in stop
        debugger("clear")
        debugger("watch out, chip == 2 and out[0, 0] > 10")
        assert at("last") in debugger("continue")
        assert debugger("p float(out[0, 0])") == "50.0"


def test_a_grid_shows_its_blocks_and_its_arrays():
    accumulate = line_of(SCRIPTS / "grid.py", "accumulate")
    with Debugger("--pod", "v5e:1", "grid.py") as debugger:
        debugger(f"break {accumulate}")
        debugger("ignore 1 2")
        assert "program_id=[2]" in debugger("continue")
        assert re.search(r"(?m)^refs\[0\] +bf16\[16, 128\] ", debugger("args"))
        assert debugger("p float(refs[0][0, 0]), float(refs[1][0, 0])") == "(3.0, 3.0)"
        assert debugger("p refs_hbm[0][::16, 0].tolist()") == "[1.0, 2.0, 3.0, 4.0]"

        debugger("restart")
        assert "program_id=[0]" in debugger("continue")
        debugger("disable 1")
        assert "result 10" in debugger("continue")


def test_the_subcores_of_a_sparsecore_are_cores():
    script = ROOT / "examples/sparsecore_histogram.py"
    lines = script.read_text().split("\n")
    scatter = next(i for i, text in enumerate(lines, 1) if "add=True" in text)
    with Debugger("--pod", "v5p:1", script) as debugger:
        debugger(f"break {scatter}, subcore == 5")
        assert f"({scatter})look_up()" in debugger("continue")
        assert len(debugger("cores subcore").split("\n")) == 16
        assert debugger("p bool((indices == wanted[160:192]).all())") == "True"
        assert debugger("p bool((rows == table[indices]).all())") == "True"
        debugger("before = totals")
        debugger("next")
        assert debugger("p (totals - before - np.bincount(indices, None, 64)).any()") == "np.False_"
        assert "16 subcores found 512 rows" in debugger("continue")


def test_ctrl_c_pauses_the_pod():
    with ring("endless", "--hosts", 2) as debugger:
        debugger.type("continue")
        debugger.read_until("running")
        assert "The pod is paused." in debugger.interrupt()
        assert debugger("p float(out[0, 0])") == debugger("p float(out[0, 0])")
        debugger("quit")
        assert debugger.status == 0


def test_the_ranks_of_mpirun_are_debugged_from_the_first():
    with ring("deadlock", prefix=MPIRUN) as debugger:
        assert at("early wait") in debugger("continue")
        debugger("core chip 3")
        assert debugger("p float(out[0, 0])") == "8.0"
        assert "cannot be started again" in debugger("restart")
        debugger("quit")
        assert debugger.status == 1


def test_the_pods_of_a_test_suite_are_debugged_too(tmp_path):
    (tmp_path / "test_rings.py").write_text(f"""
import runpy, sys, pytest

@pytest.mark.drypod("v5e:2", "v5e:4")
def test_ring():
    sys.argv[1:] = ["deadlock"]
    runpy.run_path({str(SCRIPTS / "ring.py")!r})
""")
    with Debugger("--pod", "v5e:1", "-m", "pytest", cwd=tmp_path) as debugger:
        for chips in (2, 4):
            assert f"{chips} cores wait forever" in debugger("continue")
            debugger(f"core chip {chips - 1}")
            assert debugger("p float(x[0, 0])") == f"{chips}.0"
        debugger("quit")
        assert debugger.status == 1


def test_a_thousand_chips_are_listed():
    with Debugger("--pod", "v5p:1024", "ring.py", "deadlock") as debugger:
        assert "1024 cores wait forever" in debugger("continue")
        assert len(debugger("cores waits").split("\n")) == 1024
        debugger("core chip 1000")
        assert debugger("p float(x[0, 0])") == "1001.0"


def test_a_silenced_finding_does_not_stop_and_quitting_keeps_the_report(tmp_path):
    with ring("race", "--ignore", "race@ring.py") as debugger:
        assert "The program exited with status 0." in debugger("continue")
    with ring("race", "--report", tmp_path / "report.json") as debugger:
        debugger("continue")
        assert debugger("quit") == ""
    [finding] = json.loads((tmp_path / "report.json").read_text())["findings"][:1]
    assert finding["kind"] == "race"


def test_a_mistake_gets_a_message_and_the_session_goes_on():
    mistakes = {
        "break 9999": "ring.py has no line 9999",
        "break 2": "line 2 is blank or a comment",
        "break 20, chip ==": "the condition is no Python expression",
        "break 1+1": "neither [FILE:]LINE nor the name of a function",
        "watch out[1:]": "the name of a whole ref",
        "clear 7": "there is no breakpoint 7",
        "catch fire": "`catch` takes",
        "core 99": "no core '99'",
        "up x": "expected a number",
        "p missing": "NameError",
        "p (": "SyntaxError",
        "x = 1": "the debugger cannot change it",
        "x[0, 0] = 1": "read-only",
        "help me": "there is no command 'me'",
    }
    with ring("correct") as debugger:
        assert debugger("args") == "*** no kernel is running"
        debugger("step")
        for command, words in mistakes.items():
            answer = debugger(command)
            assert answer.startswith("*** ") and words in answer, command
        debugger("break never_called")
        ending = debugger("continue")
        assert "No core came to breakpoint 1 at never_called()." in ending
        assert "result [50.0, 30.0, 50.0, 70.0]" in ending


def test_files_saved_on_windows_and_odd_text_work(tmp_path):
    source = (SCRIPTS / "ring.py").read_text().replace("# divide", "# é \x1b[2J")
    (tmp_path / "my ring.py").write_text(source, "utf-8-sig", newline="\r\n")
    commands = f"break my ring.py:{line('divide')}, chip == 1\r\n\r\nc\r\np int(x[0, 0])\r\n"
    ended = subprocess.run(
        [DRYPOD, "debug", "--pod", "v5e:4", "my ring.py", "nan"],
        input=commands.encode("utf-8-sig"),
        capture_output=True,
        cwd=tmp_path,
        timeout=PATIENCE,
        check=True,
    )
    printed = ended.stdout.decode()
    assert f"> my ring.py({line('divide')})nan()\n-> out[...] = inbox" in printed
    assert "# é " in printed and "\x1b" not in printed and "***" not in printed
    assert "p int(x[0, 0])\n2\n" in printed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--pod", "v5e:4", "missing.py"], "there is no file missing.py"),
        (["--pod", "v5e:4", "--dap", "70000", "ring.py"], "neither a port nor stdio"),
        (["--pod", "v5e:4", "--explore", "2", "ring.py"], "--explore"),
        (["--pod", "v99", "ring.py"], "v99"),
    ],
)
def test_bad_usage_is_refused(arguments, words):
    ended = subprocess.run(
        [DRYPOD, "debug", *arguments],
        input="continue\n",
        capture_output=True,
        text=True,
        cwd=SCRIPTS,
        timeout=PATIENCE,
    )
    assert (ended.returncode, words in ended.stderr) == (2, True), ended.stderr
