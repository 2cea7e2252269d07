"""`pytest --drypod POD` runs tests on an emulated pod, or on each of several."""

import collections
import shlex
import unittest
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from drypod import _interrupts, _session

_PARAMETER = "drypod_pod"
_POD = pytest.StashKey[str]()
_CHANGES_POD = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("drypod")
    group.addoption(
        "--drypod",
        metavar="POD",
        action="append",
        help="run JAX on this emulated pod, such as v5p:8; repeat it to run each test on several",
    )
    group.addoption(
        "--drypod-options",
        metavar="OPTIONS",
        default="",
        help="options of `drypod run`, as in --drypod-options='--hosts 2 --checks strict'",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "drypod(*pods): run on these pods, in place of --drypod's")


# Before any conftest.py, which might ask JAX for its devices.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    options = early_config.known_args_namespace
    if not options.drypod:
        return
    _interrupts.watch()
    try:
        # Ending with the first leaves that one in force, and finds a mistake in any at once.
        for pod in reversed(options.drypod):
            _select(pod, options.drypod_options)
    except (RuntimeError, ValueError) as error:
        raise pytest.UsageError(f"drypod: {error}") from error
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
    for pod in dict.fromkeys([*_pods_of(first), *own]):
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
        _select(item.stash.get(_POD, None), item.config.getoption("drypod_options"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Fails a test that passed, but left an error finding untaken."""
    if _POD not in item.stash:
        return (yield)
    try:
        yield
    finally:
        errors = [f for f in _session.take_findings() if f["severity"] == "error"]
    if errors:
        lines = [f"{error['kind']}: {error['message']}{_place(error)}" for error in errors]
        pytest.fail("\n".join(["drypod found errors that the test did not take:", *lines]), False)


def _pods_of(item: pytest.Item | pytest.Collector) -> Sequence[str]:
    marker = item.get_closest_marker("drypod")
    return list(dict.fromkeys(marker.args if marker else item.config.getoption("drypod") or ()))


def _select(pod: str | None, options: str) -> None:
    _session.select(None if pod is None else [f"--pod={pod}", *shlex.split(options)])


def _place(finding: dict[str, Any]) -> str:
    frames = [frame for site in finding["sites"] for frame in site["stack"][:1]]
    return "".join(f"\n  {frame['file']}:{frame['line']}" for frame in frames)
