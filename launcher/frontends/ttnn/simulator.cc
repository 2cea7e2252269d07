#include "drypod/launcher/frontends/ttnn/simulator.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <mutex>

#include "drypod/core/base/error.h"
#include "drypod/devices/tile/compiler/stand_in.h"
#include "drypod/launcher/frontends/ttnn/pci_bus.h"

namespace drypod::launcher::ttnn {
namespace {

struct Connection {
  Connection(scheduler::Cluster& cluster, const std::filesystem::path& folder)
      : cluster(cluster), chips(cluster, folder), bus(chips) {}

  scheduler::Cluster& cluster;
  Chips chips;
  PciBus bus;
  bool is_in_use = false;  // the driver has found the chips
  std::optional<scheduler::Failure> failure;
};

// The driver's functions take no context, and it calls them until the process has ended. So these
// are never destroyed.
std::mutex& mutex = *new std::mutex;
std::optional<Connection>& connection = *new std::optional<Connection>;

template <typename Body>
void if_connected(const Body& body) {
  const std::scoped_lock lock(mutex);
  if (!connection) return;
  try {
    body(*connection);
  } catch (const std::exception& error) {
    if (!connection->failure) connection->failure = scheduler::Failure::of_input(error.what());
  }
}

}  // namespace

std::string connect(scheduler::Cluster& cluster) {
  const std::filesystem::path folder = tile::prepare_stand_in();
  const std::scoped_lock lock(mutex);
  if (connection && connection->is_in_use && &connection->cluster != &cluster) {
    throw InputError("ttnn finds its chips only once, so a process cannot change their pod");
  }
  if (!connection || &connection->cluster != &cluster) connection.emplace(cluster, folder);
  return boost::json::serialize(
      boost::json::object{{"folder", folder.string()},
                          {"is_wormhole", connection->chips.is_wormhole()},
                          {"cluster", describe_cluster(cluster.pod())},
                          {"mesh", describe_mesh(cluster.pod())}});
}

void disconnect(const scheduler::Cluster& cluster) {
  if_connected([&](Connection& own) {
    if (&own.cluster == &cluster) own.chips.dispatcher().finish_launches();
  });
  const std::scoped_lock lock(mutex);
  if (connection && &connection->cluster == &cluster) connection.reset();
}

void begin_operation(std::string name, Stack callers) {
  if_connected([&](Connection& own) {
    own.chips.dispatcher().set_operation(std::move(name), std::move(callers));
  });
}

void use_trace(std::string_view action, int number) {
  if_connected([&](Connection& own) {
    Dispatcher& dispatcher = own.chips.dispatcher();
    if (action == "begin") dispatcher.begin_trace(number);
    if (action == "end") dispatcher.end_trace(number);
    if (action == "execute") dispatcher.execute_trace(number);
    if (action == "release") dispatcher.release_trace(number);
  });
}

std::optional<scheduler::Failure> finish_operation() {
  if_connected([](Connection& own) { own.chips.dispatcher().finish_launches(); });
  std::optional<scheduler::Failure> failure;
  if_connected([&](Connection& own) {
    failure = own.chips.dispatcher().take_failure();
    if (own.failure) failure = std::exchange(own.failure, std::nullopt);
  });
  return failure;
}

uint32_t read_configuration(uint32_t device, uint32_t offset) {
  uint32_t value = ~0U;
  if_connected([&](Connection& own) {
    own.is_in_use = true;
    value = own.bus.read_configuration(device, offset);
  });
  return value;
}

void write(uint64_t address, std::span<const std::byte> data) {
  if_connected([&](Connection& own) { own.bus.write(address, data); });
}

void read(uint64_t address, std::span<std::byte> data) {
  std::ranges::fill(data, std::byte{});
  if_connected([&](Connection& own) { own.bus.read(address, data); });
}

}  // namespace drypod::launcher::ttnn
