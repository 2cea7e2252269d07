"""Small MaxText models, trained for three steps by MaxText's own unmodified entry points.

`./dev models` installs MaxText and runs these. Each model is trained twice: with its TPU kernels,
and with plain attention and dense experts, which is MaxText's own reference.
"""

import json
import math
import os
import pathlib
import subprocess
import sys

import manual
import numpy as np
import pytest

DRYPOD = pathlib.Path(sys.executable).with_name("drypod")
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"),
    *("--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"),
]
# MaxText would otherwise look for Google Cloud and Hugging Face.
OFFLINE = {"DECOUPLE_GCLOUD": "TRUE", "HF_HUB_OFFLINE": "1", "TPU_SKIP_MDS_QUERY": "1"}
SMALL = {
    "run_name": "small",
    "dataset_type": "synthetic",
    "steps": 3,
    "enable_checkpointing": False,
    "enable_goodput_recording": False,
    "monitor_goodput": False,
    "enable_tensorboard": False,
    "attention": "flash",
    "base_emb_dim": 256,
    "head_dim": 128,
    "base_num_query_heads": 4,
    "base_num_kv_heads": 4,
    "base_mlp_dim": 512,
    "base_num_decoder_layers": 2,
    "max_target_length": 256,
    "per_device_batch_size": 1,
    "vocab_size": 2048,
    # So that the later losses show the gradients.
    "learning_rate": 1e-3,
    "warmup_steps_fraction": 0,
}
EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "base_moe_mlp_dim": 512,
    "megablox": True,
    "sparse_matmul": True,
}
PLAIN = {"attention": "dot_product", "megablox": False, "sparse_matmul": False}
MODELS = {
    "dense": ("v5e:1", {}),
    "fsdp": ("v5p:4", {}),
    "mixtral": ("v5p:4", EXPERTS | {"decoder_block": "mixtral", "ici_expert_parallelism": 2}),
    "deepseek": (
        "v6e:2",
        EXPERTS
        | {
            "decoder_block": "deepseek",
            "attention_type": "mla",
            "first_num_dense_layers": 1,
            "shared_experts": 1,
            "kv_lora_rank": 128,
            "rope_type": "yarn",
        },
    ),
    "gemma": (
        "7x:1",
        {
            "decoder_block": "gemma2",
            "sliding_window_size": 128,
            "base_num_decoder_layers": 1,
            "attn_logits_soft_cap": 50,
        },
    ),
    "int8": ("v5e:2", {"quantization": "int8"}),
    "pipeline": ("v6e:2", {"ici_pipeline_parallelism": 2}),
    "tensor": ("7x:2", {"ici_tensor_parallelism": 2}),
    "context": (
        "v5p:2",
        {"ici_context_parallelism": 2, "max_target_length": 1024, "packing": False},
    ),
}
BFLOAT16_ERROR = 2**-8


def run(program, pod, folder, settings, launcher=(), options=(), verb="run"):
    """Returns what MaxText printed, and drypod's report."""
    folder.mkdir(exist_ok=True)
    report = folder / "report.json"
    settings = (
        SMALL | {"base_output_directory": folder, "jax_cache_dir": folder / "cache"} | settings
    )
    command = [*launcher, DRYPOD, verb, "--pod", pod, "--report", report, *options, *program]
    ended = subprocess.run(
        [*command, *(f"{name}={value}" for name, value in settings.items())],
        env=os.environ | OFFLINE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
        check=False,
    )
    assert ended.returncode == 0, ended.stdout[-6000:]
    return ended.stdout, json.loads(report.read_text())


def train(pod, folder, settings, **how):
    """Returns the loss of each step, and drypod's report."""
    metrics = folder / "metrics.json"
    settings = settings | {"metrics_file": metrics}
    _, report = run(["-m", "maxtext.trainers.pre_train.train"], pod, folder, settings, **how)
    steps = map(json.loads, metrics.read_text().splitlines())
    return {int(step["step"]): step["learning/loss"] for step in steps}, report


def assert_same_losses(losses, reference):
    print(f"\nlosses {losses}\nagainst {reference}")
    assert losses == pytest.approx(reference, rel=BFLOAT16_ERROR)
    assert all(map(math.isfinite, losses.values()))


@pytest.mark.parametrize("model", MODELS)
def test_a_model_trains_as_it_does_without_kernels(model, tmp_path):
    pod, settings = MODELS[model]
    losses, report = train(pod, tmp_path / "kernels", settings)
    reference, plain = train(pod, tmp_path / "plain", settings | PLAIN)
    assert report["summary"]["dispatches"] > plain["summary"]["dispatches"]
    assert losses[2] < losses[0] * (1 - 4 * BFLOAT16_ERROR)
    assert_same_losses(losses, reference)


def test_training_goes_on_from_a_checkpoint(tmp_path):
    settings = {"learning_rate_schedule_steps": 3}
    saving = settings | {"enable_checkpointing": True, "checkpoint_period": 1}
    reference, _ = train("v6e:2", tmp_path / "whole", settings)
    train("v6e:2", tmp_path / "parts", saving | {"steps": 2})
    (tmp_path / "parts" / "metrics.json").unlink()
    resumed, _ = train("v6e:2", tmp_path / "parts", saving)
    assert_same_losses(resumed, {2: reference[2]})


def test_two_controllers_train_as_one_does(tmp_path):
    how = {"launcher": MPIRUN, "options": ["--multi-controller"]}
    losses, report = train("v5p:4", tmp_path / "two", {}, **how)
    reference, _ = train("v5p:4", tmp_path / "one", PLAIN)
    assert report["summary"]["dma_bytes_between_hosts"] > 0
    assert_same_losses(losses, reference)


def test_decoding_gives_the_logits_that_it_does_without_kernels(tmp_path):
    script = [pathlib.Path(__file__).with_name("decode.py")]
    settings = {
        "attention": "autoselected",
        "max_prefill_predict_length": 128,
        "scan_layers": False,
    }

    def decode(folder, more):
        _, report = run(script, "v5e:1", folder, settings | more)
        return np.load(folder / "logits.npy"), report["summary"]["dispatches"]

    logits, kernels = decode(tmp_path / "kernels", {})
    reference, plain = decode(tmp_path / "plain", PLAIN)
    assert kernels > plain
    error = np.linalg.norm(logits - reference) / np.linalg.norm(reference)
    print(f"\nrelative error {error}")
    assert error < 4 * BFLOAT16_ERROR


def test_a_step_compiles_for_a_pod_that_is_not_there(tmp_path):
    settings = {"compile_topology": "v5e-256", "compile_topology_num_slices": 1}
    program = ["-m", "maxtext.trainers.pre_train.train_compile"]
    output, _ = run(program, "v5e:1", tmp_path, settings)
    assert "Memory analysis: CompiledMemoryStats(" in output


def test_a_step_is_predicted_with_its_power_under_maxtexts_own_switches(tmp_path):
    settings = {
        "base_emb_dim": 4096,
        "base_mlp_dim": 16384,
        "max_target_length": 4096,
        "profiler": "xplane",
        "profiler_steps": 1,
        "profile_power_events": True,
        "xprof_tpu_power_trace_level": 1,
        "xprof_e2e_enable_fw_thermal_event": True,
    }
    program = ["-m", "maxtext.trainers.pre_train.train"]
    _, report = run(program, "v5e:4x4", tmp_path, settings, verb="predict")
    step = report["prediction"]["step"]
    assert (step["name"], step["runs"]) == ("jit_train_step", 3)
    assert {"kernel", "convolution fusion", "all-gather"} < {kind["kind"] for kind in step["kinds"]}
    [trace] = tmp_path.rglob("drypod.trace.json")
    events = json.loads(trace.read_text())["traceEvents"]
    for track in ("VDD Core FW Power Meter PL1(W)", "Compute Die FW Max Temperature(C)"):
        assert max(e["ts"] for e in events if e["name"] == track) > 1e6 * step["seconds"]


@pytest.mark.parametrize("page", manual.pages_for("models"))
def test_the_manuals_dense_model(page, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    manual.follow(page, tmp_path, "models")
