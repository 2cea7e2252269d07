"""A rank loads the OpenMPI of its launcher, or says in one line why it cannot."""

import os
import subprocess

import pytest
from kit import DRYPOD, MPIRUN, ROOT

RELAY = (DRYPOD, "run", ROOT / "tests/cluster/relay.txtpb")


def ending(*command, **variables):
    env = {**os.environ, **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def refusal(**variables):
    ended = ending(*RELAY, **variables)
    assert ended.returncode == 2, ended.stderr
    [line] = ended.stderr.splitlines()
    assert "--hosts" in line
    return line


@pytest.fixture
def broken_mpi(tmp_path):
    (tmp_path / "libmpi.so.40").touch()
    return str(tmp_path)


@pytest.mark.parametrize("rank", "01")
def test_the_mpirun_of_mpich_is_refused(rank):
    assert "mpirun of MPICH" in refusal(PMI_RANK=rank, PMI_SIZE="2", MPI_LOCALNRANKS="2")


@pytest.mark.parametrize("rank", "01")
def test_srun_without_a_usable_openmpi_is_refused(rank, broken_mpi):
    line = refusal(SLURM_PROCID=rank, SLURM_STEP_NUM_TASKS="2", LD_LIBRARY_PATH=broken_mpi)
    assert "cannot load OpenMPI" in line and "apt install openmpi-bin" in line


def test_the_folder_that_openmpi_5_names_comes_before_the_systems(broken_mpi):
    line = refusal(OMPI_COMM_WORLD_RANK="0", OMPI_COMM_WORLD_SIZE="2", OMPI_LIBDIR_LOC=broken_mpi)
    assert f"{broken_mpi}/libmpi.so.40" in line


def test_the_library_of_mpirun_comes_before_the_loaders_path(broken_mpi):
    ended = ending(*MPIRUN, "env", f"LD_LIBRARY_PATH={broken_mpi}", *RELAY)
    assert ended.returncode == 0, ended.stderr
    assert "2 hosts, over mpi" in ended.stderr


def test_tcp_needs_no_mpi(broken_mpi):
    ended = ending(*RELAY, "--hosts=2", LD_LIBRARY_PATH=broken_mpi)
    assert ended.returncode == 0, ended.stderr
    assert "2 hosts, over tcp" in ended.stderr
