"""Images, and three containers on an internal network, inside a lab."""

import hashlib
import pathlib
import re
import shlex
import shutil
import stat
import subprocess

import pytest
from lab import NATIVE, ROOT, eventually, require, require_feature

NAMES = ("n1", "n2", "n3")
SUBNET = "10.80.0.0/24"

# The base has what the Containerfile would install, since the lab reaches no registry.
_PACKAGES = (
    *("libfmt9", "libhwy1", "libprotobuf32", "libspdlog1.10", "openmpi-bin"),
    *("openssh-client", "openssh-server", "procps", "python3"),
)
# One by one, since the checkout's own folder may be closed to the containers' user.
VOLUMES = [
    f"--volume={ROOT / name}:{ROOT / name}:ro"
    for name in (".venv", "build", "deploy", "examples", "python", "tests")
]
_SOURCES = pathlib.Path("/etc/apt/sources.list.d/debian.sources")
# What podman needs of the kernel, and what the tests need to freeze a container or cut it off.
_FEATURES = {
    "device files": "mknod null c 1 3; : >null",
    "overlay mounts": "mkdir l u w m; mount -t overlay o -o lowerdir=l,upperdir=u,workdir=w m",
    "bridges": "ip link add name lab type bridge",
    "forwarding": "echo 1 >/proc/sys/net/ipv4/ip_forward",
    "nftables": "nft 'table inet t { chain c { type filter hook input priority 0; counter; }; }'",
    "iptables": "iptables -t nat -N LAB",
    "control groups that freeze": (
        'cd /sys/fs/cgroup; [[ -f cgroup.controllers ]] || cd freezer; rmdir "$(mktemp -dp .)"'
    ),
}
_ENGINE = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "/run/podman-tmp"
[network]
network_backend = "netavark"
network_config_dir = "/run/podman-networks"
"""
_STORAGE = """
[storage]
driver = "overlay"
graphroot = "{}"
runroot = "/run/podman-storage"
"""


def base_archive():
    """A Debian made from this machine's own package sources. It is kept, as it takes a while."""
    digest = hashlib.sha256(" ".join(_PACKAGES).encode()).hexdigest()[:12]
    archive = ROOT / f"build/containers/base-{digest}.tar"
    if not archive.exists():
        archive.parent.mkdir(exist_ok=True)
        draft = archive.with_name("draft.tar")
        made = subprocess.run(
            [
                *("mmdebstrap", "--variant=essential", f"--include=passwd,{','.join(_PACKAGES)}"),
                *("bookworm", draft, *([_SOURCES] if _SOURCES.exists() else [])),
            ],
            capture_output=True,
            text=True,
            check=False,
        )
        assert made.returncode == 0, made.stderr
        draft.rename(archive)
    return archive


def build_images(lab, folder):
    """Makes localhost/drypod and localhost/node, in a store under `folder`."""
    require("podman", "runc", "catatonit", "mmdebstrap", "nft", "iptables", "ssh-keygen")
    (folder / "probe").mkdir()
    for feature, script in _FEATURES.items():
        require_feature(feature, f"cd {shlex.quote(str(folder / 'probe'))}; {script}")
    if not all(
        path.stat().st_mode & stat.S_IROTH for path in (NATIVE, NATIVE / "drypod", ROOT / "tests")
    ):
        pytest.skip(
            "the containers have a user of their own, and the umask hides the checkout from it"
        )
    (folder / "engine.conf").write_text(_ENGINE)
    (folder / "storage.conf").write_text(_STORAGE.format(folder / "store"))
    lab.environment |= {
        "HOME": str(folder),
        "CONTAINERS_CONF": str(folder / "engine.conf"),
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
    }
    lab.check("podman", "import", base_archive(), "localhost/base")
    lab.check("podman", "network", "create", "--internal", "--subnet", SUBNET, "lab")

    build = ("podman", "build", "--pull=never", "--isolation=chroot", "--ulimit=nofile=4096:4096")
    lab.check(
        *(*build, "--build-arg=BASE=localhost/base", "--tag=localhost/drypod"),
        *("--file", ROOT / "deploy/Containerfile", NATIVE),
    )
    node = folder / "node"
    node.mkdir()
    shutil.copy(pathlib.Path(__file__).with_name("Containerfile"), node)
    lab.check("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", node / "key")
    lab.check(*build, "--tag=localhost/node", node)


class Machines:
    """Each sees this checkout, read-only, at its usual path."""

    def __init__(self, lab):
        self.lab = lab
        for number, name in enumerate(NAMES, start=11):
            lab.check(
                *("podman", "run", "--detach", "--pull=never", "--init", "--network=lab"),
                *(f"--name={name}", f"--hostname={name}", *VOLUMES),
                # A machine that is revived must be where its peers remember it.
                *(f"--ip=10.80.0.{number}", f"--mac-address=02:00:00:00:00:{number}"),
                "localhost/node",
            )
        for name in NAMES:
            self._await_login(name)

    def start(self, name, *command, **environment):
        settings = [f"--env={key}={value}" for key, value in environment.items()]
        return self.lab.start("podman", "exec", "--user=drypod", *settings, name, *command)

    def run(self, name, *command):
        return self.lab.run("podman", "exec", "--user=drypod", name, *command)

    def processes(self, name):
        """The command lines of the processes of drypod that live there."""
        listing = self.run(name, "ps", "-e", "-ww", "-o", "stat=,args=").stdout.splitlines()
        ours = re.compile(r"[^Z]\S* +\S*(drypod (run|worker)|python\S* .*drypod\._runner) ")
        return [line for line in listing if ours.match(line)]

    def kill(self, name):
        self.lab.check("podman", "kill", name)

    def revive(self, name):
        self.lab.check("podman", "wait", name)
        self.lab.check("podman", "start", name)
        self._await_login(name)

    def pause(self, name):
        self.lab.check("podman", "pause", name)

    def resume(self, name):
        self.lab.check("podman", "unpause", name)

    def cut_off(self, name):
        self.firewall(
            name,
            "table inet cut {"
            " chain in { type filter hook input priority 0; iifname eth0 drop; };"
            " chain out { type filter hook output priority 0; oifname eth0 drop; }; }",
        )

    def reconnect(self, name):
        self.firewall(name, "delete table inet cut")

    def firewall(self, name, command):
        process = self.lab.check("podman", "inspect", "--format={{.State.Pid}}", name).strip()
        return self.lab.check("nsenter", "--net", f"--target={process}", "nft", command)

    def _await_login(self, name):
        eventually(lambda: self.run(name, "ssh", "127.0.0.1", "true").returncode == 0)
