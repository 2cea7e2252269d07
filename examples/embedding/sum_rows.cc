// Builds a stream program in C++, and runs it on four emulated chips inside this process.

#include <cstdint>
#include <cstring>
#include <iostream>

#include "drypod/core/program/builder.h"
#include "drypod/scheduler/plan/plan.h"
#include "drypod/transport/local/factory.h"

int main() {
  // Chip i holds eight rows of a matrix whose elements are their row's number.
  drypod::program::Builder builder;
  builder.mesh("ring", "all", {{"chip", 4}});
  const auto rows = builder.iota(0, {.type = "i32[32, 128]", .on = "ring", .split = {"chip"}});
  builder.output(builder.all_reduce(rows, "chip", "sum", {.name = "sums"}));

  drypod::scheduler::Journal journal({});
  drypod::scheduler::Cluster cluster(drypod::Pod::parse("v5p:4"), {},
                                     std::move(drypod::transport::make_local(1).front()), journal);
  const auto results = drypod::scheduler::Plan(cluster, std::move(builder).build()).run({});
  if (results.failure) {
    std::cerr << results.failure->report() << '\n';
    return 1;
  }

  int32_t first = 0;
  std::memcpy(&first, results.outputs.at("sums").data.data(), sizeof first);
  std::cout << "0 + 8 + 16 + 24 = " << first << '\n';
}
