// A TPU kernel: one line of text that gives a drypod.proto.Kernel, and then its Mosaic module. If
// it compiles, it runs for a while on a few chips.

#include <algorithm>
#include <cctype>
#include <map>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/pod/pod.h"
#include "drypod/core/proto/text.h"
#include "drypod/devices/megacore/factory.h"
#include "execution.h"
#include "fuzz.h"

namespace drypod::fuzz {
namespace {

constexpr size_t kNone = std::string::npos;

struct Word {
  size_t begin;
  size_t size;
};

// Those that begin with `start`, and go on over a name or, if `start` opens brackets, to their end.
std::vector<Word> find_words(const std::string& text, std::string_view start) {
  std::vector<Word> words;
  for (size_t at = text.find(start); at != kNone; at = text.find(start, at + 1)) {
    size_t end = at + start.size();
    for (int depth = start.ends_with('<') ? 1 : 0; end < text.size(); ++end) {
      const auto letter = static_cast<unsigned char>(text[end]);
      if (depth == 0 && std::isalnum(letter) == 0 && letter != '_' && letter != '.') break;
      depth += static_cast<int>(letter == '<') - static_cast<int>(letter == '>');
    }
    words.push_back({at, end - at});
  }
  return words;
}

// A use of a value repeats its type, and MLIR's parser would stop at most changes. This makes the
// uses on one-line ops agree with the definitions again.
std::string retype_uses(const std::string& text) {
  std::map<std::string, std::string> types;
  std::string result;
  for (size_t begin = 0, end = 0; end != kNone; begin = end + 1) {
    end = text.find('\n', begin);
    std::string line = text.substr(begin, end - begin);
    const std::vector<Word> values = find_words(line, "%");
    const size_t name = line.find("\"stable_mosaic.");
    const size_t inputs = line.rfind(" : (");
    const size_t arrow = line.rfind(") -> ");
    if (name == kNone) {  // "^bb0(%a: T, %b: U):"
      for (size_t i = 0; i < values.size(); ++i) {
        const size_t type = std::min(values[i].begin + values[i].size + 2, line.size());
        const size_t stop = (i + 1 < values.size() ? values[i + 1].begin : line.size()) - 2;
        types[line.substr(values[i].begin, values[i].size)] = line.substr(type, stop - type);
      }
    } else if (inputs != kNone && arrow != kNone && inputs < arrow) {
      std::string used;
      bool is_known = true;
      for (const Word& word : values) {
        const std::string value = line.substr(word.begin, word.size);
        if (word.begin < name) {
          types[value] = line.substr(arrow + 5);
        } else {
          is_known &= types.contains(value) && !types[value].starts_with('(');
          used += (used.empty() ? "" : ", ") + (is_known ? types[value] : "");
        }
      }
      if (is_known) line.replace(inputs + 4, arrow - inputs - 4, used);
    }
    result += line + (end != kNone ? "\n" : "");
  }
  return result;
}

// Puts one word in the place of another of its kind, once or everywhere.
std::string exchange_words(std::string text, Random& random) {
  static constexpr std::array kKinds{
      "%",       "%",       "%",      "\"stable_mosaic.",  "\"stable_mosaic.",
      "vector<", "memref<", "array<", "#tpu.memory_space<"};
  const std::vector<Word> words = find_words(text, kKinds[pick(random, kKinds.size())]);
  if (words.empty()) return text;
  const auto spell = [&](const Word& word) { return text.substr(word.begin, word.size); };
  const Word chosen = words[pick(random, words.size())];
  const std::string old = spell(chosen);
  std::string fresh = spell(words[pick(random, words.size())]);
  if (old.ends_with('>') && pick(random, 2) == 0) fresh = mutate_number_in(old, random);
  if (old[0] == '%' && pick(random, 4) == 0) fresh = old + ", " + fresh;
  if (old[0] == '%' || pick(random, 2) == 0) return text.replace(chosen.begin, chosen.size, fresh);
  for (size_t at = text.find(old); at != kNone; at = text.find(old, at + fresh.size())) {
    text.replace(at, old.size(), fresh);
  }
  return text;
}

std::string exchange_element(std::string text, Random& random) {
  static constexpr std::array<std::string_view, 9> kElements{"f32", "bf16", "i32",   "i16",   "i8",
                                                             "i4",  "i1",   "index", "f8E5M2"};
  const std::string_view old = kElements[pick(random, kElements.size())];
  const size_t at = text.find(old, pick(random, text.size()));
  return at == kNone ? text
                     : text.replace(at, old.size(), kElements[pick(random, kElements.size())]);
}

// Drops what lies between two separators: a line, an operand, an attribute or a dimension.
std::string drop_item(std::string text, Random& random) {
  const char separator = "\n,x"[pick(random, 3)];
  const size_t begin = text.find(separator, pick(random, text.size()));
  if (begin == kNone) return text;
  return text.erase(begin,
                    text.find_first_of(separator == '\n' ? "\n" : ",x)}]>", begin + 1) - begin);
}

}  // namespace

void run(std::string_view input) {
  const size_t end_of_line = std::min(input.find('\n'), input.size());
  const std::unique_ptr<devices::Device> device =
      megacore::make_device(Pod::parse("v5p:4").spec(), {});
  std::shared_ptr<const devices::Executable> kernel;
  try {
    proto::Kernel message;
    merge_text(std::string(input.substr(0, end_of_line)), "kernel", message);
    message.set_module(std::string(input.substr(std::min(end_of_line + 1, input.size()))));
    kernel = device->compile(from_proto(message));
  } catch (const InputError&) {
    return;
  }
  try {
    execute(*device, kernel);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a worker reports it.
  }
}

std::string mutate(std::string input, Random& random) {
  const size_t how = pick(random, 16);
  if (how == 0 || input.find("\"stable_mosaic.") == kNone) return mutate_bytes(std::move(input));
  if (how < 4) return retype_uses(mutate_number_in(std::move(input), random));
  if (how < 6) return retype_uses(exchange_element(std::move(input), random));
  if (how < 8) return retype_uses(drop_item(std::move(input), random));
  return retype_uses(exchange_words(std::move(input), random));
}

}  // namespace drypod::fuzz
