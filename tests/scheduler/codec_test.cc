#include "drypod/scheduler/wire/codec.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/pfr/tuple_size.hpp>
#include <set>

namespace drypod::scheduler {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

// A new field of one of these needs a place in its message, and a value in `samples`.
template <typename Struct>
constexpr size_t kFields = boost::pfr::tuple_size_v<Struct>;
static_assert(kFields<Span> == 4 && kFields<Command> == 3 && kFields<command::Fill> == 2 &&
              kFields<command::Update> == 2 && kFields<command::Copy> == 2 &&
              kFields<command::Send> == 3 && kFields<command::Receive> == 3 &&
              kFields<command::Dispatch> == 3 && kFields<command::Dispatch::Member> == 4 &&
              kFields<HostCommands> == 3 && kFields<Load> == 3 && kFields<Record> == 2 &&
              kFields<Binding> == 7 && kFields<Submit> == 7 && kFields<Forward> == 2 &&
              kFields<Finished> == 4);

HostCommands every_command() {
  const Span span{1, 8, 16};
  const auto pattern = std::make_shared<Region>(Region{0, 4, {3}, {8}});
  const Span strided{2, 4, pattern->end(), pattern};
  const std::vector<Command> commands{
      {1, 2, command::Fill{span, "ab"}},
      {2, 2, command::Update{span, Payload::zeroed(16)}},
      {3, 2, command::Copy{strided, span}},
      {4, 2, command::Send{span, kHostDevice, true}},
      {5, 2, command::Receive{span, 3, 4}},
      {6, 2, command::Dispatch{{{2, 9, {span}, "arguments"}}, 5, 7}}};
  return {std::make_shared<std::vector<Command>>(commands), {0, 1, 2, 3, 4, 5}, 3};
}

// Between them, these set every field of the messages that are converted by hand.
std::vector<Message> samples() {
  const std::vector<Binding> bindings{{1, 7, 8},
                                      {2, kNoBuffer, 4, Payload::zeroed(4), true, true, 9}};
  return {Load{3, 2, KernelSpec{.name = "kernel"}},
          Record{4, every_command()},
          Submit{5, uint64_t{4}, bindings, -6, true, {kHostDevice, 3}, true},
          Submit{5, every_command()},
          Forward{6, {.amount = 1, .command = "write"}},
          Finished{7, {.halted = true}, true, "trace"}};
}

void note_set_fields(const google::protobuf::Message& message,
                     std::set<const FieldDescriptor*>& set) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    set.insert(field);
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) note_set_fields(access.GetMessage(message, field), set);
    for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i) {
      note_set_fields(access.GetRepeatedMessage(message, field, i), set);
    }
  }
}

TEST(CodecTest, EveryFieldIsWrittenAndReadBack) {
  std::set<const FieldDescriptor*> written;
  for (const Message& sample : samples()) {
    const transport::Message first = encode(sample);
    const transport::Message second = encode(decode(first));
    EXPECT_EQ(second.header, first.header) << "of kind " << sample.index();
    EXPECT_EQ(second.payload.size(), first.payload.size());
    wire::Envelope envelope;
    ASSERT_TRUE(envelope.ParseFromString(first.header));
    note_set_fields(envelope, written);
  }
  for (const Descriptor* type :
       {wire::Load::descriptor(), wire::Span::descriptor(), wire::Command::descriptor(),
        wire::Command::Dispatch::descriptor(), wire::Command::Member::descriptor(),
        wire::HostCommands::descriptor(), wire::Record::descriptor(), wire::Submit::descriptor(),
        wire::Submit::Binding::descriptor(), wire::Forward::descriptor(),
        wire::Finished::descriptor()}) {
    for (int i = 0; i < type->field_count(); ++i) {
      EXPECT_TRUE(written.contains(type->field(i))) << type->field(i)->full_name();
    }
  }
}

TEST(CodecTest, EveryKindOfEnvelopeDecodesToAKindOfItsOwn) {
  const Descriptor& type = *wire::Envelope::descriptor();
  std::set<size_t> kinds;
  for (int i = 0; i < type.field_count(); ++i) {
    wire::Envelope envelope;
    wire::Envelope::GetReflection()->MutableMessage(&envelope, type.field(i));
    const Message message = decode({envelope.SerializeAsString()});
    kinds.insert(message.index());
    if (envelope.has_forward()) continue;  // An empty packet is a signal.
    ASSERT_TRUE(envelope.ParseFromString(encode(message).header));
    EXPECT_EQ(envelope.body_case(), type.field(i)->number());
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Message>);
}

TEST(CodecTest, APacketsDataStaysOutsideItsHeader) {
  memory::Ref target = memory::Ref::whole(3, ElementType::kBF16, {64, 256});
  target.slice(1, 128, 128);
  ASSERT_TRUE(target.bitcast(ElementType::kI8));
  const Payload data = Payload::allocate(1 << 20);
  const transport::Message encoded = encode(Forward{9,
                                                    {.from = {1, 1},
                                                     .site = 5,
                                                     .semaphore = {{2, 0}, 7},
                                                     .amount = -4,
                                                     .destination = target,
                                                     .data = data,
                                                     .undefined = {{{1, 0}, 6, 2}}}});
  EXPECT_LT(encoded.header.size(), 100);
  EXPECT_EQ(encoded.payload.data(), data.data());

  const devices::Packet packet = std::get<Forward>(decode(encoded)).packet;
  EXPECT_EQ(packet.semaphore, (devices::Address{{2, 0}, 7}));
  EXPECT_EQ(packet.amount, -4);
  EXPECT_EQ(packet.undefined.at(0).site, 6);
  EXPECT_EQ(plane_of(*packet.destination, 1).region(), plane_of(target, 1).region());
}

TEST(CodecTest, ASignalKeepsEveryFieldAndRefusesDamage) {
  const CoreId from{70000, 1, CoreKind::kSparseVector, 15};
  const devices::Address semaphore{{2, 3, CoreKind::kSparseScalar}, 7};
  transport::Message encoded = encode(
      Forward{9, {.from = from, .site = 5, .semaphore = semaphore, .amount = -4, .stamp = {8, 6}}});
  const auto [dispatch, packet] = std::get<Forward>(decode(encoded));
  EXPECT_EQ(dispatch, 9);
  EXPECT_EQ(packet.from, from);
  EXPECT_EQ(packet.site, 5);
  EXPECT_EQ(packet.stamp.events, 8);
  EXPECT_EQ(packet.stamp.known, 6);
  EXPECT_EQ(packet.semaphore, semaphore);
  EXPECT_EQ(packet.amount, -4);

  EXPECT_THROW(decode({encoded.header + ' '}), ClusterError);
  EXPECT_THROW(decode({encoded.header, Payload::zeroed(1)}), ClusterError);
  std::fill(encoded.header.begin() + 1, encoded.header.end(), '\xFF');
  EXPECT_THROW(decode(encoded), ClusterError);
}

TEST(CodecTest, GarbageIsAClusterError) {
  EXPECT_THROW(decode({"\xFF\xFF\xFF"}), ClusterError);
  EXPECT_THROW(decode({""}), ClusterError);
}

}  // namespace
}  // namespace drypod::scheduler
