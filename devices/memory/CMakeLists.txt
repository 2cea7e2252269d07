target_sources(drypod_devices PRIVATE
  buffer.cc
  byte_set.cc
  pool.cc
  ref.cc
  view.cc)
