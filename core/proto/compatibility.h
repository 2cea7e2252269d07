#pragma once

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/util/json_util.h>

#include <string>

// The few things that no one call does in both protobuf 3.21 and the current release.
namespace drypod {

// Keeps the first error of a text parser or tokenizer, as "LINE:COLUMN: cause".
class FirstParseError final : public google::protobuf::io::ErrorCollector {
 public:
  const std::string& text() const { return text_; }

 private:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    if (!text_.empty()) return;
    text_ =
        std::to_string(line + 1) + ':' + std::to_string(column + 1) + ": " + std::string(message);
  }

  std::string text_;
};

// While one lives, protobuf does not print its own complaints about bad input. Newer releases log
// through Abseil, whose settings belong to the host program, so there it does nothing.
#if GOOGLE_PROTOBUF_VERSION >= 4022000
struct [[maybe_unused]] QuietProtobuf {};
#else
using QuietProtobuf = google::protobuf::LogSilencer;
#endif

// Makes JSON include zeros and empty lists.
inline void print_defaults(google::protobuf::util::JsonPrintOptions& options) {
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
}

}  // namespace drypod
