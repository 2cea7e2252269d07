"""`pytest --drypod POD` runs tests on an emulated pod, or on each of several."""

import argparse
import collections
import shlex
import unittest
import warnings
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from drypod import FindingWarning, _interrupts, _library, _session

_PARAMETER = "drypod_pod"
_SEED = "-seed"
# A pod, followed under --explore by _SEED and a number.
_POD = pytest.StashKey[str]()
_CHANGES_POD = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("drypod")
    group.addoption(
        "--drypod",
        metavar="POD",
        action="append",
        help="run on this emulated pod, such as v5p:8; repeat it to run each test on several",
    )
    group.addoption(
        "--drypod-options",
        metavar="OPTIONS",
        default="",
        help="options of `drypod run`, as in --drypod-options='--hosts 2 --checks strict'",
    )
    group.addoption(
        "--explore",
        dest="drypod_explore",
        metavar="N",
        type=int,
        help="run each test on an emulated pod with N seeds",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "drypod(*pods): run on these pods, in place of --drypod's")
    # A project's blanket "error" was written for other warnings. Its filters that name ours hold.
    if not any("drypod" in line for line in config.getini("filterwarnings")):
        config.addinivalue_line("filterwarnings", "default::drypod.FindingWarning")


# Before any conftest.py, which might ask JAX for its devices.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    options = early_config.known_args_namespace
    if not options.drypod:
        return
    _interrupts.watch(_session.interrupt, may_end_process=True)
    try:
        shared = shlex.split(options.drypod_options)
        if getattr(options, "numprocesses", None) and any(w.startswith("--record") for w in shared):
            raise ValueError("--record needs every test in one process; leave out -n")
        # Ending with the first leaves that one in force, and finds a mistake in any at once.
        for pod in reversed(_with_seeds(options.drypod, options)):
            _select(pod, options)
    except (RuntimeError, ValueError) as error:
        raise pytest.UsageError(f"drypod: {error}") from error
    if _session.serves_ttnn():
        return
    from drypod import _jax

    _jax.supply_test_utilities(early_config.rootpath)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if len(pods := _pods_of(metafunc.definition)) > 1:
        metafunc.fixturenames.append(_PARAMETER)
        metafunc.parametrize(_PARAMETER, pods)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(
    collector: pytest.Collector, name: str, obj: object
) -> Generator[None, Any, Any]:
    """A test case of `unittest` cannot be parametrised, so its class is collected for each pod."""
    first = yield
    if not isinstance(first, pytest.Class) or not issubclass(first.obj, unittest.TestCase):
        return first
    marks = (mark for method in vars(obj).values() for mark in getattr(method, "pytestmark", ()))
    own = (pod for mark in marks if mark.name == "drypod" for pod in mark.args)
    copies: list[pytest.Class] = []
    for pod in dict.fromkeys([*_pods_of(first), *_with_seeds(list(own), first.config.option)]):
        copy = type(first).from_parent(collector, name=f"{name}[{pod}]") if copies else first
        if copy is not first:
            copy.obj = obj
            copy.own_markers += first.own_markers
        copy.stash[_POD] = pod
        copies.append(copy)
    return copies or first


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Gives each test its pod. A change of pod empties JAX's caches, so each pod's run together."""
    by_pod: dict[str | None, list[pytest.Item]] = collections.defaultdict(list)
    for item in items:
        pods = _pods_of(item)
        pod = item.callspec.params.get(_PARAMETER) if hasattr(item, "callspec") else None
        if item.parent and _POD in item.parent.stash:
            pod = item.parent.stash[_POD]
            is_wanted = pod in pods if pods else "[" not in item.parent.name
            if not is_wanted:
                continue
        if pods:
            item.stash[_POD] = pod or pods[0]
        by_pod[item.stash.get(_POD, None)].append(item)
    items[:] = [item for group in by_pod.values() for item in group]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """Fixtures of any scope may hold devices, so all of them end with their pod."""
    if nextitem is None or nextitem.stash.get(_POD, None) == item.stash.get(_POD, None):
        return None
    item.config.stash[_CHANGES_POD] = True
    runner = item.config.pluginmanager.get_plugin("runner")
    return bool(runner.pytest_runtest_protocol(item, None))  # type: ignore[union-attr]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if _POD in item.stash or _CHANGES_POD in item.config.stash:
        _select(item.stash.get(_POD, None), item.config.option)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Shows the findings that a test left untaken, and fails it if one is an error."""
    if _POD not in item.stash:
        return (yield)
    try:
        yield
    except Exception:
        # A warning often explains the failure, so it must not become an error in its place.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            _warn(_session.take_findings())
        for each in caught:
            warnings.showwarning(each.message, each.category, each.filename, each.lineno)
        raise
    except BaseException:
        _session.take_findings()
        raise
    findings = _session.take_findings()
    if errors := [
        f for f in findings if f["severity"] == "error" and "is_at_compile_time" not in f
    ]:
        report = _library.render(errors)
        pytest.fail(f"drypod found errors that the test did not take:\n{report}", False)
    _warn(findings)


def pytest_sessionfinish(session: pytest.Session, exitstatus: int) -> None:
    """Under pytest-xdist, the first process writes the report and the baseline."""
    if (output := getattr(session.config, "workeroutput", None)) is not None:
        output["drypod"] = _session.hand_over() if _session.has_pod() else []
    elif exitstatus != pytest.ExitCode.OK:
        _session.note_failure(int(exitstatus))


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    for options, handover in getattr(node, "workeroutput", {}).get("drypod", ()):
        _session.take_over(options, handover)


def _warn(findings: Sequence[dict[str, Any]]) -> None:
    for finding in findings:
        if finding["severity"] != "warning":
            continue
        frames = (frame for site in finding["sites"] for frame in site["stack"])
        frame: dict[str, Any] = next(frames, {"file": "drypod", "line": 0})
        text = _library.render([finding]).rstrip()
        warnings.warn_explicit(text, FindingWarning, frame["file"], frame["line"])


def _pods_of(item: pytest.Item | pytest.Collector) -> Sequence[str]:
    marker = item.get_closest_marker("drypod")
    pods = marker.args if marker else item.config.getoption("drypod") or ()
    return _with_seeds(list(dict.fromkeys(pods)), item.config.option)


def _split_options(options: argparse.Namespace) -> tuple[range, list[str]]:
    """Returns the seeds to explore, and the options that remain for `drypod run`."""
    words = shlex.split(options.drypod_options)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--explore", type=int, default=options.drypod_explore)
    parser.add_argument("--seed", type=int, default=0)
    try:
        given, rest = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise ValueError(str(error)) from error
    if given.explore is None:
        return range(0), words
    if given.explore < 1:
        raise ValueError("--explore: the number of seeds must be at least 1")
    return range(given.seed, given.seed + given.explore), rest


def _with_seeds(pods: Sequence[str], options: argparse.Namespace) -> Sequence[str]:
    seeds = _split_options(options)[0] if pods else ()
    return [f"{pod}{_SEED}{seed}" for pod in pods for seed in seeds] or pods


def _select(pod: str | None, options: argparse.Namespace) -> None:
    if pod is None:
        return _session.select(None)
    name, _, seed = pod.partition(_SEED)
    _session.select(
        [f"--pod={name}", *_split_options(options)[1], *([f"--seed={seed}"] if seed else [])]
    )
