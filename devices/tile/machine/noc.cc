#include "drypod/devices/tile/machine/noc.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "drypod/devices/tile/machine/router.h"

namespace drypod::tile {
namespace {

using enum abi::Channel;
using Kind = Access::Kind;
using Header = abi::PacketHeader;

constexpr size_t kMostInFlight = 4096;
constexpr uint32_t kAll = ~0U;

// The bits of a route above its target and virtual channel.
enum RouteKind : uint32_t {
  kToCore = 1 << 24,
  kToBank = 2 << 24,
  kToMany = 3 << 24,
  kToChip = 4 << 24
};

uint32_t route_to(const Endpoint& target, abi::NocOptions options) {
  const uint32_t channel = options.virtual_channel << 20;
  if (options.multicast) return kToMany | channel;
  return channel |
         (target.l1 != nullptr ? kToCore | target.l1->core() : kToBank | target.span.bank);
}

devices::Dma::End end_of(ChipId chip, const Endpoint& endpoint) {
  const bool in_l1 = endpoint.l1 != nullptr;
  return {{chip, static_cast<int32_t>(in_l1 ? endpoint.l1->core() : endpoint.span.bank)},
          bytes_at(in_l1 ? kL1Buffer : kDramBuffer, endpoint.address, endpoint.span.bytes)};
}

}  // namespace

bool Noc::call(abi::Call call, const CallArguments& a) {
  using abi::Call;
  const auto options_in = [&](int i) { return std::bit_cast<abi::NocOptions>(a[i]); };
  if (call == Call::kFabricHeader)
    return send_header(options_in(0).noc, a[1], static_cast<int32_t>(a[2]));
  const uint32_t bytes = call == Call::kIncrement ? sizeof(uint32_t) : a[4];
  const Request request{uint64_t{a[1]} << 32 | a[0], options_in(2), a[3], bytes, a[5]};
  if (call == Call::kRead || call == Call::kWrite) check_packet(request);
  if (call <= Call::kIncrement && !request.options.multicast) {
    if (const std::optional<uint32_t> router = chip_.router_at(request.remote)) {
      use_router(call, request, *router);
      return true;
    }
  }
  if (call == Call::kRead && bytes != 0) read(request);
  if (call == Call::kWrite && bytes != 0) send(Pending::Kind::kWrite, request);
  if (call == Call::kWriteWord) write_word(request, a[4]);
  if (call == Call::kIncrement) send(Pending::Kind::kIncrement, request);
  if (call == Call::kBarrier) barrier(static_cast<abi::Channel>(a[0] % kChannels), options_in(1));
  if (call == Call::kFabricPayload) send_payload(options_in(0).noc, a[1], a[2]);
  return true;
}

Access Noc::start(Kind kind, abi::Channel channel, abi::NocOptions options, bool is_signal) {
  Port& port = ports_[options.noc];
  ChannelState& state = port.channels[static_cast<int>(channel)];
  state.last = {port.time, issuer_.site, is_signal};
  state.last_by_transaction[options.transaction] = port.time;
  return {.kind = kind,
          .who = issuer_.who,
          .site = issuer_.site,
          .end = {thread_of(issuer_.who, options.noc, channel), port.time},
          .is_shipped = issuer_.is_shipped};
}

void Noc::check_alignment(uint32_t local, const Endpoint& remote, bool reads) const {
  const bool is_dram_read = reads && remote.l1 == nullptr;
  const uint32_t alignment = is_dram_read ? chip_.geometry().dram_alignment : abi::kL1Alignment;
  if ((local - remote.address) % alignment == 0) return;
  issuer_.report(
      {FindingKind::kMisaligned,
       fmt::format("the two ends of a {} are not congruent modulo {}",
                   is_dram_read ? "DRAM read" : (reads ? "NoC read" : "NoC write"), alignment),
       fmt::format("moves {} bytes between {:#x} and its own L1 address {:#x}", remote.span.bytes,
                   remote.address, local),
       "the hardware would deliver the wrong bytes"});
}

void Noc::check_packet(const Request& request) const {
  const uint32_t limit = chip_.geometry().largest_packet_bytes;
  if (request.options.one_packet && request.bytes > limit) {
    issuer_.report(
        {FindingKind::kOutOfBounds,
         fmt::format("a transfer of one packet has more than a packet's {} bytes", limit),
         fmt::format("moves {} bytes", request.bytes),
         "use the form without `one_packet`, and give it no smaller `max_page_size`"});
  }
  if (request.options.lost_state) {
    issuer_.report(
        {FindingKind::kBrokenPromise,
         "a `with_state` transfer has the core or the size of a plain one, and not of its "
         "`set_state`",
         fmt::format("moves {} bytes", request.bytes),
         "they share the NoC's registers, so set the state again after a plain transfer",
         Severity::kWarning});
  }
}

void Noc::read(const Request& request) {
  const Endpoint source = chip_.resolve(request.remote, request.bytes, false, issuer_.where());
  l1_.check(request.local, request.bytes, true, issuer_.where());
  check_alignment(request.local, source, true);

  Port& port = ports_[request.options.noc];
  ++port.time;
  Access access = start(Kind::kReadSource, kReads, request.options, false);
  // A launch's kernels poll another core's word by reading it.
  const bool is_poll = chip_.runs_firmware() && source.l1 != nullptr &&
                       request.bytes == sizeof(uint32_t) && source.address % sizeof(uint32_t) == 0;
  if (issuer_.tracks_order) {
    if (!is_poll) source.record(access, issuer_.clock);
    access.kind = Kind::kReadTarget;
    l1_.record(request.local, request.bytes, access, issuer_.clock);
  }
  if (port.reads.size() >= kMostInFlight) complete(port.reads, kAll);
  port.reads.push_back(
      {is_poll ? Pending::Kind::kPoll : Pending::Kind::kRead, source, request.local, access});
  if (issuer_.probes.empty()) return;
  report({.source = end_of(issuer_.chip, source),
          .destination = own_end(request.local, request.bytes),
          .label = "read"},
         request.options.noc, kReads);
}

void Noc::write_word(const Request& request, uint32_t byte_enables) {
  for (uint32_t rest = byte_enables & 0xF; rest != 0;) {
    const uint32_t first = std::countr_zero(rest);
    const uint32_t bytes = std::countr_one(rest >> first);
    send(Pending::Kind::kWord, {request.remote + first, request.options, request.local >> 8 * first,
                                bytes, request.receivers});
    rest &= ~0U << (first + bytes);
  }
}

std::vector<Endpoint> Noc::targets_of(const Request& request) {
  if (!request.options.multicast) {
    return {chip_.resolve(request.remote, request.bytes, true, issuer_.where())};
  }
  std::vector<uint32_t> cores = chip_.cores_in(request.remote, request.options.noc);
  if (!request.options.loopback) std::erase(cores, issuer_.who.core);
  if (cores.size() != request.receivers) {
    issuer_.findings.report_always(
        issuer_.where(),
        {FindingKind::kDeadlock,
         "a multicast's count of receivers is wrong, so a barrier would never return",
         fmt::format("multicasts to {} cores, and expects {} to answer", cores.size(),
                     request.receivers),
         "the sender counts only in the loopback form, and on NoC 1 the corners are swapped"});
  }
  std::vector<Endpoint> targets;
  targets.reserve(cores.size());
  for (const uint32_t core : cores) {
    targets.push_back(chip_.in_l1(core, request.remote, request.bytes, true, issuer_.where()));
  }
  return targets;
}

Access Noc::take_source(abi::NocOptions options, uint32_t address, uint32_t bytes, bool is_signal) {
  Port& port = ports_[options.noc];
  if (bytes != 0) l1_.check(address, bytes, false, issuer_.where());
  if (port.writes.size() >= kMostInFlight) complete(port.writes, kAll);
  ++port.time;
  if (!is_signal) port.last_data = port.time;
  port.last_flushed[options.posted] = port.time;
  if (bytes == 0) port.last_flushed.fill(port.time);
  const Access source = start(Kind::kWriteSource, kDepartures, options, is_signal);
  if (issuer_.tracks_order && bytes != 0) l1_.record(address, bytes, source, issuer_.clock);
  return source;
}

void Noc::send(Pending::Kind kind, const Request& request) {
  const abi::NocOptions options = request.options;
  const bool has_source = kind == Pending::Kind::kWrite;
  const bool increments = kind == Pending::Kind::kIncrement;
  const std::vector<Endpoint> targets = targets_of(request);
  if (targets.empty()) return;
  if (increments) check_increment(targets[0]);
  if (has_source) check_alignment(request.local, targets[0], false);

  const bool is_signal = targets[0].is_flag();
  const Access source =
      take_source(options, request.local, has_source ? request.bytes : 0, is_signal);
  if (has_source && targets[0].l1 == nullptr &&
      l1_.written().has_none(request.local, request.bytes)) {
    issuer_.report({FindingKind::kUninitializedRead, "what nothing wrote reaches an output",
                    fmt::format("sends {} to DRAM", l1_.describe(request.local, false)),
                    "it was never filled, or was computed from memory that was not",
                    Severity::kWarning});
  }
  const abi::Channel landing = increments && !options.is_write ? kAtomics : kArrivals;
  Access access =
      start(increments ? Kind::kIncrement : (is_signal ? Kind::kFlag : Kind::kWriteTarget), landing,
            options, is_signal);
  access.route = route_of(issuer_.who, options.noc, route_to(targets[0], options));
  // No barrier waits for a posted write.
  if (options.posted) access.end.thread = access.route;

  std::shared_ptr<VectorClock> clock;
  if (issuer_.tracks_order && is_signal) {
    // A wait that sees the signal also knows that it, and every earlier write, has left this core.
    clock = std::make_shared<VectorClock>(issuer_.clock);
    clock->join(source.end);
  }
  for (const Endpoint& target : targets) {
    const bool is_onto_itself = has_source && target.l1 == &l1_ && target.address == request.local;
    if (issuer_.tracks_order && !is_onto_itself) target.record(access, issuer_.clock);
    ports_[options.noc].writes.push_back({kind, target, request.local, access, clock});
    if (issuer_.probes.empty()) continue;
    devices::Dma dma{.source = own_end(has_source ? request.local : 0, request.bytes),
                     .destination = end_of(issuer_.chip, target),
                     .label = is_signal ? "signal" : "write",
                     .repeats_source = &target != targets.data()};
    if (is_signal) {
      dma.arrival = {{dma.destination.core, static_cast<int32_t>(target.address & ~3U)},
                     increments ? request.local : 1};
    }
    report(dma, options.noc, landing);
  }
  if (clock) issuer_.tick();
  // The kernels that come with ttnn count on a write leaving at once. The clocks still find a race.
  if (chip_.runs_firmware()) complete(ports_[options.noc].writes, kAll);
}

void Noc::barrier(abi::Channel channel, abi::NocOptions options) {
  Port& port = ports_[options.noc];
  ChannelState& state = port.channels.at(static_cast<size_t>(channel));
  uint32_t time =
      options.by_transaction ? state.last_by_transaction[options.transaction] : state.last.time;
  // Posted writes are counted apart. But writes leave in order, so earlier ones of both kinds have.
  if (channel != kReads) time = std::min(time, port.last_flushed[options.posted]);
  complete(channel == kReads ? port.reads : port.writes, time);
  issuer_.clock.join({thread_of(issuer_.who, options.noc, channel), time});
  if (channel != kReads)
    issuer_.clock.join({thread_of(issuer_.who, options.noc, kDepartures), time});

  if (issuer_.probes.empty()) return;
  const auto await = [&](abi::Channel which, int64_t still_allowed) {
    int64_t& traced = port.channels[static_cast<int>(which)].traced;
    const int64_t count = traced - still_allowed;
    if (count <= 0) return;
    traced -= count;
    issuer_.probes.report(&devices::Probe::wait,
                          {counter(options.noc, which).index, count, count, issuer_.site,
                           channel == kReads ? "read barrier" : "write barrier"});
  };
  await(channel, state.last.time - time);
  if (channel == kArrivals || channel == kAtomics) await(kDepartures, state.last.time - time);
}

void Noc::send_payload(uint32_t noc, uint32_t address, uint32_t bytes) {
  const abi::NocOptions options{.noc = noc};
  take_source(options, address, bytes, false);
  message_ = std::make_shared<FabricMessage>(FabricMessage{.data = Payload::allocate(bytes)});
  ports_[noc].writes.push_back({.kind = Pending::Kind::kPayload,
                                .local = address,
                                .access = start(Kind::kWriteTarget, kArrivals, options, false),
                                .message = message_});
}

bool Noc::send_header(uint32_t noc, uint32_t address, int32_t step) {
  l1_.check(address, sizeof(Header), false, issuer_.where());
  Header header{};
  std::memcpy(&header, l1_.bytes().data() + address, sizeof header);
  const std::vector<uint32_t> positions = fabric_.route(issuer_.who.position, header, step);
  const auto is_congested = [&](uint32_t to) { return fabric_.must_hold_back(to, number_); };
  if (std::ranges::any_of(positions, is_congested)) return false;

  Payload data = message_ ? std::exchange(message_, nullptr)->data : Payload();
  const bool has_payload =
      header.command == Header::kWrite || header.command == Header::kWriteAndIncrement;
  if (has_payload && data.size() != header.payload_size_bytes) {
    throw Fault{FindingKind::kOutOfBounds, "a fabric packet's header and payload differ in size",
                fmt::format("sends a header for {} bytes after {}", header.payload_size_bytes,
                            data.size())};
  }

  send_message(header, data, noc, 0, positions,
               take_source({.noc = noc}, address, sizeof header, false));
  return true;
}

// A barrier waits only until the packet has reached the router. So its arrival is ordered only
// before later packets on the same route.
void Noc::send_message(const Header& header, const Payload& data, uint32_t noc, uint32_t route,
                       const std::vector<uint32_t>& positions, const Access& source) {
  Access access = start(Kind::kWriteTarget, kArrivals, {.noc = noc}, false);
  VectorClock clock = issuer_.clock;
  clock.join(source.end);
  for (const uint32_t position : positions) {
    access.route = access.end.thread = route_of(issuer_.who, noc, kToChip | route << 16 | position);
    auto message = std::make_shared<FabricMessage>(FabricMessage{header, access, {}, data});
    if (issuer_.tracks_order) message->epochs = clock.epochs();
    ports_[noc].writes.push_back({.kind = Pending::Kind::kHeader,
                                  .access = access,
                                  .message = std::move(message),
                                  .position = position});
    if (!issuer_.probes.empty()) report_message(header, noc, position);
  }
  issuer_.tick();
  if (chip_.runs_firmware()) complete(ports_[noc].writes, kAll);
}

// These transfers take effect at once, since nothing but the router sees them.
void Noc::use_router(abi::Call call, const Request& request, uint32_t index) {
  const Router router(chip_, index, l1_);
  const auto address = static_cast<uint32_t>(request.remote);
  const abi::NocOptions options = request.options;
  if (call == abi::Call::kRead) {
    std::ranges::copy(router.bytes(address, request.bytes),
                      l1_.touch(request.local, request.bytes, Kind::kStore, issuer_));
    return;
  }
  const bool has_source = call == abi::Call::kWrite;
  const Access source = take_source(options, request.local, has_source ? request.bytes : 0, false);
  start(Kind::kWriteTarget, kArrivals, options, false);
  if (call != abi::Call::kIncrement) {
    const std::span<const std::byte> data = has_source
                                                ? l1_.bytes().subspan(request.local, request.bytes)
                                                : std::as_bytes(std::span(&request.local, 1));
    std::ranges::copy(data, router.bytes(address, data.size()).begin());
    return router.on_write(address);
  }
  const Router::Packet packet = router.take_packet();
  fabric_.require_present(packet.chips);
  for (const auto& [header, data] : packet.commands) {
    send_message(header, Payload::copy_of(data), options.noc, index, packet.chips, source);
  }
}

bool Noc::drain() {
  bool has_moved = false;
  for (Port& port : ports_) {
    has_moved |= !port.reads.empty() || !port.writes.empty();
    complete(port.writes, kAll);
    complete(port.reads, kAll);
  }
  return has_moved;
}

void Noc::complete(std::deque<Pending>& queue, uint32_t up_to) {
  for (; !queue.empty() && queue.front().access.end.time <= up_to; queue.pop_front()) {
    land(queue.front());
  }
}

void Noc::land(const Pending& transfer) {
  const Endpoint& remote = transfer.remote;
  const auto local = [&] { return l1_.bytes().data() + transfer.local; };
  switch (transfer.kind) {
    case Pending::Kind::kRead:
      if (remote.l1 == nullptr) {
        remote.tensor->read(remote.span, local());
        l1_.written().add(transfer.local, remote.span.bytes);
      } else {
        l1_.put(transfer.local, remote.l1->bytes().subspan(remote.address, remote.span.bytes));
      }
      return l1_.written().inherit(transfer.local, remote.span.bytes, remote.written,
                                   remote.address);
    case Pending::Kind::kPoll: {
      const uint32_t value = remote.l1->poll_remotely(remote.address, issuer_.clock);
      return l1_.put(transfer.local, std::as_bytes(std::span(&value, 1)));
    }
    case Pending::Kind::kWrite:
      chip_.land(remote, local(), transfer.access, transfer.clock.get());
      if (remote.is_flag() || (remote.l1 == &l1_ && remote.address == transfer.local)) return;
      return remote.written.inherit(remote.address, remote.span.bytes, l1_.written(),
                                    transfer.local);
    case Pending::Kind::kWord:
      return chip_.land(remote, reinterpret_cast<const std::byte*>(&transfer.local),
                        transfer.access, transfer.clock.get());
    case Pending::Kind::kIncrement:
      return chip_.land_increment(remote, transfer.local, transfer.access, transfer.clock.get());
    case Pending::Kind::kPayload:
      std::copy_n(local(), transfer.message->data.size(), transfer.message->data.data());
      return;
    case Pending::Kind::kHeader:
      return fabric_.send(transfer.position, *transfer.message);
  }
}

void Noc::report_unfinished() const {
  for (uint32_t noc = 0; noc < ports_.size(); ++noc) {
    const auto& channels = ports_[noc].channels;
    for (const abi::Channel channel : {kReads, kDepartures}) {
      const Started& last = channels[static_cast<int>(channel)].last;
      if (issuer_.clock.covers({thread_of(issuer_.who, noc, channel), last.time})) continue;
      // A last signal is only a warning: it has nearly always left, and many kernels end with one.
      const bool is_data =
          !last.is_signal ||
          !issuer_.clock.covers({thread_of(issuer_.who, noc, channel), ports_[noc].last_data});
      const bool reads = channel == kReads;
      issuer_.findings.report(
          {issuer_.who, last.site},
          {FindingKind::kSemaphoreLeak,
           fmt::format("a kernel ends with a NoC {} in flight",
                       reads ? "read" : (is_data ? "write" : "signal")),
           "starts the last of them",
           reads
               ? "call noc_async_read_barrier before it returns"
               : "before it returns, call noc_async_write_barrier; or noc_async_atomic_barrier for "
                 "an increment, or noc_async_posted_writes_flushed for a posted write",
           is_data ? Severity::kError : Severity::kWarning});
    }
  }
}

devices::Address Noc::counter(uint32_t noc, abi::Channel channel) const {
  return issuer_.counter(
      counter_id(CounterKind::kChannel,
                 (issuer_.who.processor * 2 + noc) * kChannels + static_cast<uint32_t>(channel)));
}

devices::Dma::End Noc::own_end(uint32_t address, int64_t bytes) const {
  return {{issuer_.chip, issuer_.who.core}, bytes_at(kL1Buffer, address, bytes)};
}

// A transfer raises one counter as it lands: a semaphore if it has one, and else the barrier's.
void Noc::report(devices::Dma dma, uint32_t noc, abi::Channel landing) {
  const auto count_on = [&](abi::Channel channel) {
    ++ports_[noc].channels[static_cast<int>(channel)].traced;
    return devices::Completion{counter(noc, channel), 1};
  };
  if (dma.arrival.amount == 0 && dma.destination.core.chip == issuer_.chip)
    dma.arrival = count_on(landing);
  if (!dma.repeats_source && landing != kReads) dma.departure = count_on(kDepartures);
  dma.site = issuer_.site;
  issuer_.probes.report(&devices::Probe::transfer, dma);
}

// The whole packet, with its header, is taken to go to one place: its semaphore, if it has one.
void Noc::report_message(const Header& header, uint32_t noc, uint32_t position) {
  const bool increments = header.command >= Header::kIncrement;
  const uint64_t address = increments ? header.semaphore : header.address;
  const uint32_t xy = address >> abi::kLocalAddressBits;
  const uint32_t side = 1U << abi::kCoordinateBits;
  const std::optional<uint32_t> core = chip_.geometry().core_at(xy % side, xy / side % side);
  const auto bytes = static_cast<int64_t>(header.payload_size_bytes + sizeof header);
  devices::Dma dma{
      .source = own_end(0, bytes),
      .destination = {{fabric_.chip_at(position), static_cast<int32_t>(core.value_or(0))},
                      bytes_at(core ? kL1Buffer : kDramBuffer, address, bytes)},
      .label = "fabric"};
  if (core && (increments || header.payload_size_bytes <= abi::kL1Alignment)) {
    dma.arrival = {{dma.destination.core, static_cast<int32_t>(address & ~3U)},
                   increments ? header.value : 1};
  }
  report(dma, noc, kArrivals);
}

}  // namespace drypod::tile
