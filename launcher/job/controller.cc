#include "drypod/launcher/job/controller.h"

#include <boost/algorithm/hex.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <utility>

#include "drypod/core/pod/placement.h"
#include "drypod/launcher/job/rank.h"
#include "drypod/launcher/job/session.h"
#include "drypod/transport/mpi/factory.h"

namespace drypod::launcher {

namespace json = boost::json;

namespace {

// Chip files have JAX's figures, which are rounded in decimal: 17.2 GB for 16 GiB.
int64_t hbm_limit(const ChipSpec& chip) {
  constexpr int64_t kStep = int64_t{256} << 20;
  const int64_t bytes = chip.hbm_bytes_per_device;
  return bytes < 32 * kStep ? bytes : bytes / kStep * kStep;
}

}  // namespace

std::shared_ptr<Controller> open_controller(Options options) {
  if (!is_worker_rank()) return std::make_shared<Session>(std::move(options));
  if (options.cluster.multi_controller) return std::make_shared<RankController>(options);
  serve_as_rank();
  return nullptr;
}

std::string describe_devices(const Pod& pod, const Hosts* hosts) {
  json::array devices;
  for (ChipId id = 0; id < pod.devices(); ++id) {
    devices.push_back(json::object{{"coords", json::value_from(pod.coords(id))},
                                   {"core_on_chip", pod.core_on_chip(id)},
                                   {"slice", pod.island_of(id)}});
  }
  json::object description{{"device_kind", pod.spec().device_kind},
                           {"is_tile", pod.spec().family == Family::kTile},
                           {"chip", boost::algorithm::hex(pod.spec().message)},
                           {"num_cores", pod.spec().cores_per_device},
                           {"hbm_bytes", hbm_limit(pod.spec())},
                           {"vmem_bytes", pod.spec().vmem_bytes_per_core},
                           {"generation", pod.spec().generation},
                           {"devices", std::move(devices)}};
  if (hosts == nullptr) return json::serialize(description);
  description["hosts"] = hosts->count();
  description["transport"] = hosts->transport_name();
  if (const char* const claim = std::getenv(transport::kRankClaimVariable)) {
    description["rank_claim"] = claim;
  }
  if (const std::optional<Controllers>& controllers = hosts->controllers()) {
    const Placement placement(pod, controllers->count);
    json::array chips;
    for (HostId host = 0; host < controllers->count; ++host) {
      chips.push_back(json::value_from(placement.chips_of(host)));
    }
    description["controllers"] =
        json::object{{"index", controllers->self}, {"chips", std::move(chips)}};
  }
  return json::serialize(description);
}

}  // namespace drypod::launcher
