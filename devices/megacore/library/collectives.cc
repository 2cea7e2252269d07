// Built-in kernels that only move data. Each chip sends straight to those that need its part, after
// the barrier that every communicating kernel starts with.

#include "drypod/devices/megacore/library/kernels.h"
#include "drypod/devices/megacore/library/writer.h"

namespace drypod::megacore {
namespace {

using devices::Builtin;
using Op = Builtin::Op;
using Value = MosaicWriter::Value;
using enum MosaicWriter::Predicate;

// A kernel from `in` to `out`, which are rows of one length.
class MovementWriter {
 public:
  explicit MovementWriter(const Builtin& builtin) : builtin_(builtin) {
    const ArraySpec& source = builtin.operands.back();
    const bool is_collective = builtin.op != Op::kRelayout;
    const int64_t length = is_collective ? source.shape.back() : source.shape.product();
    const auto rows_of = [&](const ArraySpec& array) {
      return writer_.in_hbm(array.type, {array.shape.product() / length, length});
    };
    if (builtin.op == Op::kPermute) partners_ = writer_.prefetched(2);
    in_ = rows_of(source);
    if (builtin.op == Op::kPermute) rows_of(source);
    out_ = rows_of(builtin.results[0]);
    copied_ = writer_.dma_semaphore();
    if (!is_collective) return;
    sent_ = writer_.dma_semaphore();
    landed_ = writer_.dma_semaphore();
    me_ = writer_.op("tpu.device_id", {}, {.type = "i32"});
  }

  std::string write() && {
    if (builtin_.op == Op::kRelayout) copy(in_, out_);
    if (builtin_.op == Op::kAllGather || builtin_.op == Op::kAllToAll) exchange();
    if (builtin_.op == Op::kBroadcast) broadcast();
    if (builtin_.op == Op::kPermute) permute();
    return writer_.finish();
  }

 private:
  void exchange() {
    const auto part_for = [&](const Value& position) {
      return builtin_.op == Op::kAllToAll ? row(in_, position) : in_;
    };
    const Value place = row(out_, me_);
    for_each_peer([&](const Value& peer) { send(part_for(peer), place, peer); });
    copy(part_for(me_), place);
    for_each_peer([&](const Value& /*peer*/) {
      wait(sent_, place);
      wait(landed_, place);
    });
  }

  void broadcast() {
    const Value root = writer_.integer(builtin_.parameter);
    writer_.when(me_, kEqual, root, [&] {
      for_each_peer([&](const Value& peer) { send(in_, out_, peer); });
      copy(in_, out_);
      for_each_peer([&](const Value& /*peer*/) { wait(sent_, out_); });
    });
    writer_.when(me_, kUnequal, root, [&] { wait(landed_, out_); });
  }

  void permute() {
    const Value nobody = writer_.integer(-1);
    const Value target = writer_.load_scalar(partners_, 0);
    const Value source = writer_.load_scalar(partners_, 1);
    writer_.when(target, kUnequal, nobody, [&] {
      send(in_, out_, target);
      wait(sent_, out_);
    });
    writer_.when(source, kUnequal, nobody, [&] { wait(landed_, out_); });
  }

  // Each chip starts with the next, so that they do not all send to one at once.
  void for_each_peer(const std::function<void(const Value& peer)>& body) {
    writer_.repeat(1, builtin_.chips, [&](const Value& distance) {
      const Value ahead = writer_.op("arith.addi", {me_, distance}, me_);
      body(writer_.op("arith.remsi", {ahead, writer_.integer(builtin_.chips)}, me_));
    });
  }

  Value row(const Value& rows, const Value& index) {
    return writer_.op("tpu.memref_slice", {rows, index, writer_.integer(0)},
                      MosaicWriter::ref(rows.element, {1, rows.shape[1]}, "any"),
                      "operandSegmentSizes = array<i32: 1, 2, 0>");
  }

  void send(const Value& from, const Value& to, const Value& peer) {
    writer_.effect("tpu.enqueue_dma", {from, sent_, to, landed_, peer},
                   "operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 0>");
  }

  void copy(const Value& from, const Value& to) {
    writer_.effect("tpu.enqueue_dma", {from, to, copied_},
                   "operandSegmentSizes = array<i32: 1, 0, 1, 1, 0, 0, 0>");
    wait(copied_, to);
  }

  void wait(const Value& semaphore, const Value& like) {
    writer_.effect("tpu.wait_dma2", {semaphore, like, like});
  }

  const Builtin& builtin_;
  MosaicWriter writer_;
  Value partners_;
  Value in_;
  Value out_;
  Value copied_;
  Value sent_;
  Value landed_;
  Value me_;
};

}  // namespace

std::string write_movement(const Builtin& builtin) { return MovementWriter(builtin).write(); }

}  // namespace drypod::megacore
