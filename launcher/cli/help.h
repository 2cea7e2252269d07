#pragma once

// The examples that end each command's --help.
namespace drypod::launcher::help {

inline constexpr const char* kOverview = R"(Examples:
  drypod run --pod v5p:8 ring.py
  drypod debug --pod v5p:8 ring.py
  drypod check --pod v5e,v6e ring.py
  drypod predict --pod v5e:16x16 train.py
  drypod run mlp.txtpb --input x=x.npy --output y=y.npy
  drypod run --help

Exit status: 0 fine, 1 an error was found, 2 bad usage or input, 3 the cluster failed.)";

inline constexpr const char* kRun = R"(Examples:
  drypod run --pod v5p:8 ring.py                     a JAX script, with all checks
  drypod run --pod v5p:8 --profile out ring.py       its time and power, for XProf
  drypod run --pod v5p:8 --hosts 2 ring.py           on two processes, over TCP
  mpirun -n 2 drypod run --pod v5p:8 ring.py         on two ranks, over MPI
  drypod run --pod v5p:8 --record r.binpb ring.py    save its kernel calls,
  drypod run r.binpb --verify                        and replay them with no Python
  drypod run mlp.txtpb --input x=x.npy --output y=y.npy

What follows a script is its own arguments. A program's options may follow it.)";

inline constexpr const char* kDebug = R"(Examples:
  drypod debug --pod v5p:8 ring.py               then `continue` runs to the first finding
  drypod debug --pod v5p:8 --dap 5678 ring.py    waits for an editor to attach
  drypod debug matmul.txtpb --input a=a.npy --input b=b.npy

The commands are read from standard input, and follow pdb's. `help` lists them.)";

inline constexpr const char* kCheck = R"(Examples:
  drypod check --pod v5e,v5p,v6e,7x attention.py
  drypod check --pod v6e:8 --json -m models.decode --batch 32

Options may follow the script if none precedes it. The exit status is 1 if a kernel will not
compile, and 2 if the script raised, so that later kernels were not seen.)";

inline constexpr const char* kPredict = R"(Examples:
  drypod predict --pod v5e:16x16 train.py --batch 512
  drypod predict --pod v5p:128,v6e:256 -m models.train     side by side
  drypod predict --pod v5e:256+v5e:256 --profile out train.py     two slices, for XProf
  drypod predict --pod v6e:8 step.mlir                     StableHLO, as text or bytecode

Large arrays have no values, and read as zeros.)";

inline constexpr const char* kPlan = R"(Examples:
  drypod plan mlp.txtpb --phase async
  drypod plan mlp.txtpb --dot | dot -Tsvg > mlp.svg)";

inline constexpr const char* kUpgrade = R"(Examples:
  drypod upgrade old.txtpb -o new.txtpb
  drypod upgrade recording.binpb -o readable.txtpb)";

inline constexpr const char* kWorker = R"(Example, with the first command on the machine "first":
  drypod run --pod v5p:8 --listen first:7070 --workers 1 --token-file token ring.py
  drypod worker --join first:7070 --token-file token)";

}  // namespace drypod::launcher::help
