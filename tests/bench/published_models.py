"""Predicts the published MaxText runs of published_models.toml, for docs/timing.md's table.

`./dev steps [NAME_OR_ROLE...]` installs MaxText and runs this. The baseline is a plain roofline:
the same products at the chip's peak rate, and nothing else.

`matrix_efficiency`, `exposed_share` and `interference_share` of the v5e, v5p and v6e were chosen on
the fitted runs.
"""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib

DRYPOD = pathlib.Path(sys.executable).with_name("drypod")
# MaxText would otherwise look for Google Cloud and Hugging Face.
OFFLINE = {"DECOUPLE_GCLOUD": "TRUE", "HF_HUB_OFFLINE": "1", "TPU_SKIP_MDS_QUERY": "1"}
COMMON = {
    "run_name": "published",
    "dataset_type": "synthetic",
    "steps": 2,
    "enable_checkpointing": False,
    "enable_goodput_recording": False,
    "monitor_goodput": False,
    "enable_tensorboard": False,
}


def predict(run, folder, options):
    """Returns the step, and the seconds and the GiB that its prediction took."""
    report = folder / "report.json"
    files = {"base_output_directory": folder, "jax_cache_dir": folder / "cache"}
    settings = COMMON | files | run["settings"]
    pod = "+".join([run["pod"]] * run.get("slices", 1))
    command = [DRYPOD, "predict", "--pod", pod, "--report", report, *options]
    command += ["-m", "maxtext.trainers.pre_train.train"]
    start = time.monotonic()
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            [*command, *(f"{name}={value}" for name, value in settings.items())],
            env=os.environ | OFFLINE | {"LIBTPU_INIT_ARGS": run["libtpu_flags"]},
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{run['name']} failed:\n{(folder / 'log').read_text()[-8000:]}")
    step = json.loads(report.read_text())["prediction"]["step"]
    return step, time.monotonic() - start, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chosen", nargs="*", help="names of runs, or roles; default all")
    parser.add_argument("--keep", type=pathlib.Path, help="a folder for each run's log and profile")
    options = parser.parse_args()
    runs = tomllib.loads(pathlib.Path(__file__).with_suffix(".toml").read_text())["run"]
    errors = {}
    print(
        "| Run | Role | Published, s | Predicted, s | Error | Roofline's error | HBM, GiB | Took |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for run in runs:
        if options.chosen and not {run["name"], run["role"]} & {*options.chosen}:
            continue
        with tempfile.TemporaryDirectory() as temporary:
            folder = (options.keep or pathlib.Path(temporary)) / run["name"].replace(" ", "_")
            folder.mkdir(parents=True, exist_ok=True)
            profile = ["--profile", folder] if options.keep else []
            step, took, gibibytes = predict(run, folder, profile)
        error = step["seconds"] / run["seconds"] - 1
        baseline = step["seconds"] * step["flops_utilization"] / run["seconds"] - 1
        errors.setdefault((run["role"], run["is_moe"]), []).append((abs(error), abs(baseline)))
        memory = step["memory"]
        used = sum(memory[f"{role}_bytes"] for role in ("argument", "result", "temporary"))
        print(
            f"| {run['name']} | {run['role']} | {run['seconds']:.2f} | {step['seconds']:.2f} "
            f"| {error:+.1%} | {baseline:+.0%} "
            f"| {used / 2**30:.1f} of {memory['limit_bytes'] / 2**30:.0f} "
            f"| {took:.0f} s, {gibibytes:.1f} GiB |",
            flush=True,
        )
    for (role, is_moe), pairs in errors.items():
        own, roofline = zip(*pairs, strict=True)
        print(
            f"{role}, {'MoE' if is_moe else 'dense'}: mean {statistics.mean(own):.1%}, worst "
            f"{max(own):.1%}; the roofline's {statistics.mean(roofline):.0%} and "
            f"{max(roofline):.0%}"
        )


if __name__ == "__main__":
    main()
