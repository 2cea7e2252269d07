// Structs are filled and compared by reflection, so a field that its message lacks fails a test.

#include "drypod/devices/interface/messages.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <boost/pfr/core.hpp>

#include "drypod/core/base/error.h"

namespace drypod::devices {
namespace {

// Gives every field a value, or else only lists the values. Numbers count down, so a message that
// sorts its entries shows. Every flag and enumerator is set to `choice`.
struct Walker {
  std::optional<int> choice;
  int next = 10'000;
  std::vector<std::string> values;

  template <typename T>
  void walk(T& value) {
    if constexpr (std::is_class_v<T>) {
      boost::pfr::for_each_field(value, [&](auto& field) { walk(field); });
    } else {
      constexpr bool kIsChoice = std::is_enum_v<T> || std::is_same_v<T, bool>;
      if (choice) value = static_cast<T>(kIsChoice ? *choice : 1 + --next % 200);
      values.push_back(fmt::to_string(static_cast<int64_t>(value)));
    }
  }
  template <typename T>
  void walk(std::vector<T>& items) {
    if (choice) items.resize(2);
    for (T& item : items) walk(item);
  }
  template <typename T>
  void walk(std::optional<T>& item) {
    if (choice) item = T();
    if (item) walk(*item);
  }
  void walk(std::string& text) {
    if (choice) text = fmt::to_string(--next);
    values.push_back(text);
  }
  void walk(Dims& dims) {
    if (choice) dims = {0, 0};
    for (int d = dims.size() - 1; d >= 0; --d) walk(dims[d]);
  }
  // Reflection cannot reach a bit-field. This stops compiling if the struct gains a member.
  void walk(CoreId& id) {
    auto& [chip, core, kind, subcore] = id;
    int16_t number = core;
    walk(chip);
    walk(number);
    walk(kind);
    walk(subcore);
    core = number;
  }
  // Only a well-formed region counts as a witness.
  void walk(Witness& witness) {
    auto& [when, moment, processor, owner, buffer, region, semaphore] = witness;
    std::apply([&](auto&... fields) { (walk(fields), ...); },
               std::tie(when, moment, processor, owner, buffer, semaphore));
    if (choice) region = {8, 4, {3}, {16}};
    const std::optional<int> kept = std::exchange(choice, std::nullopt);
    walk(region);
    choice = kept;
  }
  // It travels beside the message.
  void walk(Payload& /*data*/) {}
  // These concern only the core that holds the reference.
  void walk(memory::Overrun& /*overrun*/) {}
  void walk(memory::Assumptions& /*assumed*/) {}
};

template <typename T>
T filled(int choice) {
  T value;
  Walker{choice}.walk(value);
  return value;
}

template <typename Message, typename T>
void expect_round_trip(T sent) {
  Message message;
  to_proto(sent, message);
  ASSERT_TRUE(message.ParseFromString(message.SerializeAsString()));
  T received = from_proto(message);
  Walker before;
  Walker after;
  before.walk(sent);
  after.walk(received);
  EXPECT_GT(before.values.size(), 30);
  EXPECT_EQ(after.values, before.values);
}

TEST(Messages, EveryFieldOfAPacketSurvives) {
  for (const int choice : {0, 1}) expect_round_trip<proto::device::Packet>(filled<Packet>(choice));
}

TEST(Messages, EveryFieldOfAnOutcomeSurvives) {
  for (const int choice : {0, 1}) {
    auto outcome = filled<Outcome>(choice);
    for (CoreLog& log : outcome.logs) {
      for (Access& access : log.accesses) access.issuer = log.core;
    }
    expect_round_trip<proto::device::Outcome>(outcome);
  }
}

TEST(Messages, ACoreThatDoesNotFitItsIdIsRefused) {
  proto::device::Packet message;
  message.mutable_semaphore()->set_core(1 << 16);
  EXPECT_THROW(from_proto(message), InputError);
  message.mutable_semaphore()->set_core(0);
  message.mutable_semaphore()->set_kind(kCoreKinds);
  EXPECT_THROW(from_proto(message), InputError);
}

}  // namespace
}  // namespace drypod::devices
