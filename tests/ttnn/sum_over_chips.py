import numpy as np
import ttnn
from ttnn_kit import get, put

ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
mesh = ttnn.open_mesh_device(ttnn.MeshShape(1, 2))
parts = [put(np.full((1, 1, 32, 64), value)) for value in (1.0, 2.0)]
x = ttnn.to_device(ttnn.from_host_shards(parts, mesh.shape), mesh)
total = ttnn.all_reduce(x, cluster_axis=1)
print([float(get(each).mean()) for each in ttnn.get_device_tensors(total)])
ttnn.close_mesh_device(mesh)
