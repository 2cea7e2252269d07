// Every field of a struct must survive its message. The fields are found by reflection, so one that
// is added to the struct alone fails here.

#include "drypod/core/kernel/messages.h"

#include <gtest/gtest.h>

#include <boost/pfr/core.hpp>
#include <ranges>
#include <type_traits>
#include <utility>

#include "drypod/core/findings/messages.h"

namespace drypod {
namespace {

// Gives each field a value other than its default. Numbers and strings all differ.
template <typename T>
void fill(T& value, int& counter) {
  if constexpr (std::is_same_v<T, bool>) {
    value = !value;
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(static_cast<int>(value) == 1 ? 0 : 1);
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = ++counter;
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = std::to_string(++counter);
  } else if constexpr (std::is_same_v<T, Dims>) {
    value = {++counter, ++counter};
  } else if constexpr (std::is_same_v<T, CoreId>) {
    value = {++counter, ++counter, CoreKind::kSparseVector, 3};
  } else if constexpr (std::is_same_v<T, Region>) {
    value = {++counter, 4, {3}, {16}};
  } else if constexpr (std::is_same_v<T, std::map<int, int>>) {
    value = {{1, 0}};
  } else if constexpr (std::ranges::range<T>) {
    fill(value.emplace_back(), counter);
    fill(value.emplace_back(), counter);
  } else if constexpr (std::is_aggregate_v<T>) {
    boost::pfr::for_each_field(value, [&](auto& field) { fill(field, counter); });
  } else {
    fill(value.emplace(), counter);
  }
}

// `path` lists the positions of the fields that lead to `a` and `b`.
template <typename T>
void expect_same(const T& a, const T& b, const std::string& path) {
  if constexpr (std::is_aggregate_v<T> && !std::is_same_v<T, CoreId>) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      (expect_same(boost::pfr::get<I>(a), boost::pfr::get<I>(b), path + '.' + std::to_string(I)),
       ...);
    }(std::make_index_sequence<boost::pfr::tuple_size_v<T>>());
  } else if constexpr (requires { a.capacity(); } && !std::is_same_v<T, std::string>) {
    ASSERT_EQ(a.size(), b.size()) << path;
    for (size_t i = 0; i < a.size(); ++i) expect_same(a[i], b[i], path);
  } else {
    EXPECT_TRUE(a == b) << path << " was lost";
  }
}

template <typename Struct, typename Message>
void expect_round_trip(void (*convert)(const Struct&, Message&)) {
  Struct sent;
  int counter = 1;
  fill(sent, counter);
  Message message;
  convert(sent, message);
  Message received;
  ASSERT_TRUE(received.ParseFromString(message.SerializeAsString()));
  expect_same(sent, from_proto(received), "field");
}

TEST(Messages, AFindingKeepsEveryField) {
  expect_round_trip<Finding, proto::Finding>([](const Finding& finding, proto::Finding& out) {
    FindingMessages messages;
    findings_to_proto_with_witnesses({finding}, messages);
    out = messages[0];
  });
}

TEST(Messages, AKernelKeepsEveryField) { expect_round_trip<KernelSpec, proto::Kernel>(to_proto); }

}  // namespace
}  // namespace drypod
