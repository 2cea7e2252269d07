#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "drypod/devices/timing/simulator.h"
#include "drypod/scheduler/profile/options.h"

namespace drypod::scheduler {

// What a viewer draws for one TensorCore, one SparseCore, one tile chip, or the host. Names are
// XProf's.
struct Plane {
  struct Row {
    std::string name;
    std::vector<const timing::Timeline::Line*> lines;  // several only if they nest
  };
  struct Graph {
    std::string title;
    std::string series;
    std::vector<timing::Meter::Sample> samples;
  };

  std::string name;
  ChipId chip;
  std::map<int64_t, Row> rows;  // by id
  std::vector<Graph> graphs;
};

// The host's comes first. They refer to the simulator, which has finished.
std::vector<Plane> lay_out(const timing::Simulator& simulator, const PowerTracks& tracks);

// What a viewer calls a span of that kind.
std::string title_of(timing::Track::Kind kind, const timing::Label& label);

}  // namespace drypod::scheduler
