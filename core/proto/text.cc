#include "drypod/core/proto/text.h"

#include <fmt/format.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "drypod/core/base/error.h"

namespace drypod {
namespace {

constexpr int kDeepestNesting = 64;

struct FirstError final : google::protobuf::io::ErrorCollector {
  void AddError(int line, int column, const std::string& message) override {
    if (text.empty()) text = fmt::format("{}:{}: {}", line + 1, column + 1, message);
  }

  std::string text;
};

}  // namespace

void merge_text(const std::string& text, const std::string& file_name,
                google::protobuf::Message& message) {
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kDeepestNesting);
  // Only a fresh parse refuses a field that is given twice, and only a merge can set one to zero.
  const bool is_fresh = message.ByteSizeLong() == 0;
  if (!(is_fresh ? parser.ParseFromString(text, &message)
                 : parser.MergeFromString(text, &message))) {
    throw InputError(fmt::format("{}:{}", file_name, error.text));
  }
}

}  // namespace drypod
