import model_cases  # noqa: F401 (it adds to CASES)
import pytest
import torch
import ttnn
from cases import CASES


@pytest.fixture(scope="module")
def device():
    opened = ttnn.open_device(device_id=0, l1_small_size=16384)
    yield opened
    ttnn.close_device(opened)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.op}-{case.variant}".rstrip("-"))
def test_op(case, device, record_property):
    record_property("op", case.op)
    torch.manual_seed(0)
    values = [each.draw() for each in case.inputs]
    tensors = [each.put(value, device) for each, value in zip(case.inputs, values, strict=True)]
    result = ttnn.to_torch(case.call(*tensors)).double()
    expected = case.reference(*values).double()

    assert result.squeeze().shape == expected.squeeze().shape
    error = (result.squeeze() - expected.squeeze()).norm().item()
    allowed = case.tolerance * expected.norm().item()
    assert error <= allowed
