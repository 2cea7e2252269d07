#include "drypod/core/findings/sarif.h"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/json.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <set>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/sources.h"

namespace drypod {
namespace {

namespace json = boost::json;

// SARIF takes braces for placeholders, and "[text](target)" for a link.
json::object message(const std::string& words) {
  std::string text = valid_utf8(words);
  boost::replace_all(text, "{", "{{");
  boost::replace_all(text, "}", "}}");
  boost::replace_all(text, "](", "\\](");
  return {{"text", text}};
}

bool is_in_project(const Frame& frame) {
  return !short_path(frame.file).starts_with('/') &&
         frame.file.find("-packages/") == std::string::npos;
}

json::object location(const Frame& frame) {
  const std::string path = short_path(frame.file);
  const std::string uri = boost::urls::encode(path, boost::urls::unreserved_chars + '/');
  json::object place{
      {"artifactLocation", json::object{{"uri", path.starts_with('/') ? "file://" + uri : uri}}}};
  if (frame.line > 0) place["region"] = json::object{{"startLine", frame.line}};
  return {{"physicalLocation", std::move(place)}};
}

// The innermost line of the project's own, since a review shows no other.
const Frame* primary_frame(const Finding& finding) {
  const Frame* first = nullptr;
  for (const Site& site : finding.sites) {
    const auto own = std::ranges::find_if(site.stack, is_in_project);
    if (own != site.stack.end()) return &*own;
    if (first == nullptr && !site.stack.empty()) first = &site.stack.front();
  }
  return first;
}

json::object result(const Finding& finding) {
  json::array related;
  json::array stacks;
  std::set<std::pair<std::string, Stack>> seen;
  for (const Site& site : finding.sites) {
    if (site.stack.empty() || !seen.emplace(site.action, site.stack).second) continue;
    const json::object action = message(fmt::format(
        "chip {}{} {}: {}", site.chip, site.place.empty() ? "" : " (" + site.place + ")",
        describe_core(site.kind, site.core, {site.subcore}), site.action));
    json::object place = location(site.stack.front());
    place["id"] = related.size();
    place["message"] = action;
    related.push_back(std::move(place));

    json::array frames;
    for (const Frame& frame : site.stack)
      frames.push_back(json::object{{"location", location(frame)}});
    stacks.push_back(json::object{{"message", action}, {"frames", std::move(frames)}});
  }
  json::array locations;
  if (const Frame* const frame = primary_frame(finding)) locations.push_back(location(*frame));
  return {{"ruleId", name_of(finding.kind)},
          {"level", name_of(finding.severity)},
          {"message",
           message(finding.message + (finding.hint.empty() ? "" : "\nhint: " + finding.hint))},
          {"locations", std::move(locations)},
          {"relatedLocations", std::move(related)},
          {"stacks", std::move(stacks)},
          {"occurrenceCount", finding.count}};
}

}  // namespace

std::string to_sarif(const std::vector<Finding>& findings, std::string_view tool_version) {
  json::array rules;
  json::array results;
  std::set<FindingKind> kinds;
  for (const Finding& finding : findings) {
    if (kinds.insert(finding.kind).second)
      rules.push_back(json::object{{"id", name_of(finding.kind)}});
    results.push_back(result(finding));
  }
  const json::object driver{{"name", "drypod"}, {"version", tool_version}, {"rules", rules}};
  json::array runs;
  runs.push_back(json::object{{"tool", json::object{{"driver", driver}}}, {"results", results}});
  return json::serialize(json::object{{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                                      {"version", "2.1.0"},
                                      {"runs", std::move(runs)}}) +
         '\n';
}

}  // namespace drypod
