"""Collectives over the fabric, along each axis of the whole pod."""

import pytest
import torch
import ttnn


@pytest.fixture(scope="module", params=["FABRIC_1D", "FABRIC_2D"])
def mesh(request):
    ttnn.set_fabric_config(getattr(ttnn.FabricConfig, request.param))
    opened = ttnn.open_mesh_device()
    yield opened
    ttnn.close_mesh_device(opened)
    ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("op", ["all_gather", "reduce_scatter", "all_reduce"])
def test_collective(mesh, op, axis, record_property):
    record_property("op", op)
    rows, columns = mesh.shape
    size = (rows, columns)[axis]
    if size == 1:
        pytest.skip("the mesh has one chip along this axis")
    torch.manual_seed(0)
    parts = torch.randint(-8, 8, (rows, columns, 64, 256)).float()
    mapper = ttnn.ShardTensor2dMesh(mesh, (rows, columns), (0, 1))
    x = ttnn.from_torch(
        parts, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=mapper
    )
    along = {} if op == "all_reduce" else {"dim": 3}
    results = ttnn.get_device_tensors(getattr(ttnn, op)(x, cluster_axis=axis, **along))

    for index, result in enumerate(results):
        place = divmod(index, columns)
        line = parts.select(1 - axis, place[1 - axis])
        expected = {
            "all_gather": torch.cat(tuple(line), -1),
            "reduce_scatter": line.sum(0).chunk(size, -1)[place[axis]],
            "all_reduce": line.sum(0),
        }[op]
        assert torch.equal(ttnn.to_torch(result).float()[0, 0], expected)
