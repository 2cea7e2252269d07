drypod_layer(scheduler USES devices transport core SOURCES
  cluster.cc
  codec.cc
  coordinator.cc
  executor.cc
  host.cc
  job.cc
  journal.cc
  rendezvous.cc
  run_queue.cc
  worker.cc)
