import ttnn

device = ttnn.open_device(device_id=0)
x = ttnn.full((64, 64), 0.5, ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
y = ttnn.relu(x @ x - 6)
print(y.to_list()[0][:3])  # [10.0, 10.0, 10.0]
ttnn.close_device(device)
