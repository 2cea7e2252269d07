#include "drypod/core/proto/text.h"

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include "drypod/core/base/error.h"
#include "drypod/core/proto/compatibility.h"

namespace drypod {
namespace {

constexpr int kDeepestNesting = 64;

}  // namespace

void merge_text(const std::string& text, const std::string& file_name,
                google::protobuf::Message& message) {
  FirstParseError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kDeepestNesting);
  // Only a fresh parse refuses a field that is given twice, and only a merge can set one to zero.
  const bool is_fresh = message.ByteSizeLong() == 0;
  if (!(is_fresh ? parser.ParseFromString(text, &message)
                 : parser.MergeFromString(text, &message))) {
    throw InputError(fmt::format("{}:{}", file_name, error.text()));
  }
}

std::string to_json(const google::protobuf::Message& message, bool with_defaults) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  if (with_defaults) print_defaults(options);
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) throw InputError(status.ToString());
  return json;
}

void parse_json(const std::string& json, const std::string& file_name,
                google::protobuf::Message& message) {
  const auto status = google::protobuf::util::JsonStringToMessage(json, &message);
  if (!status.ok())
    throw InputError(fmt::format("{}: {}", file_name, std::string(status.message())));
}

}  // namespace drypod
