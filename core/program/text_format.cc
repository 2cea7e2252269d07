#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "drypod/core/program/formats.h"
#include "drypod/core/program/upgrade.h"
#include "drypod/core/proto/compatibility.h"
#include "drypod/core/proto/text.h"

namespace drypod::program {
namespace {

namespace io = google::protobuf::io;

struct Outline {
  Lines lines;
  uint32_t version = 0;
};

// Finds the version, and the line of each top-level entry, from the tokens alone. So it works on a
// newer version too. The parser's own table of places gives a whole list only one line.
Outline outline_of(std::string_view text, const std::filesystem::path& file) {
  io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstParseError ignored;  // the parser reports it later
  io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(io::Tokenizer::SH_COMMENT_STYLE);
  Outline outline;
  std::string field;
  int depth = 0;
  while (tokens.Next()) {
    const io::Tokenizer::Token& token = tokens.current();
    const bool opens = token.text == "{" || token.text == "<";
    if (depth == 0 && token.type == io::Tokenizer::TYPE_IDENTIFIER) field = token.text;
    if (depth == 0 && (opens || token.type == io::Tokenizer::TYPE_STRING)) {
      std::vector<int>& lines = outline.lines[field];
      lines.push_back(token.line + 1);
      require_few(lines.size(), file);
    }
    if (uint64_t number = 0; depth == 0 && field == "version" &&
                             token.type == io::Tokenizer::TYPE_INTEGER &&
                             io::Tokenizer::ParseInteger(token.text, UINT32_MAX, &number)) {
      outline.version = number;
    }
    depth += opens ? 1 : 0;
    depth -= token.text == "}" || token.text == ">" ? 1 : 0;
  }
  return outline;
}

}  // namespace

void read_text(Program::Contents& contents) {
  std::string text = read_text_file(contents.file, kLargestText);
  Outline outline = outline_of(text, contents.file);
  require_known_version(outline.version, contents.file);
  merge_text(text, contents.file.string(), contents.message);
  contents.lines = std::move(outline.lines);
  contents.text = std::move(text);
}

}  // namespace drypod::program
