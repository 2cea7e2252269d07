#include "drypod/scheduler/profile/chrome_trace.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <map>
#include <string_view>
#include <utility>

namespace drypod::scheduler {
namespace {

using timing::Span;
using timing::Track;

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      json += c;
    }
  }
  return json + '"';
}

// Times are in microseconds, and "e-6" makes them exact.
class Writer {
 public:
  explicit Writer(const timing::Timeline& timeline) : timeline_(timeline) {}

  std::string write(std::span<const Plane> planes) && {
    json_.append(std::string_view(R"({"displayTimeUnit":"ns","traceEvents":[)"));
    for (size_t process = 1; process <= planes.size(); ++process) {
      const Plane& plane = planes[process - 1];
      fmt::format_to(out(), R"({}{{"ph":"M","name":"process_name","pid":{},"args":{{"name":{}}}}})",
                     process == 1 ? "\n" : ",\n", process, json_string(plane.name));
      for (const auto& [thread, row] : plane.rows) write_row(process, thread, row);
      for (const Plane::Graph& graph : plane.graphs) write_graph(process, graph);
    }
    json_.append(std::string_view("\n]}\n"));
    return fmt::to_string(json_);
  }

 private:
  fmt::appender out() { return fmt::appender(json_); }

  void write_row(size_t process, int64_t thread, const Plane::Row& row) {
    const std::string place = fmt::format(",\n{{\"pid\":{},\"tid\":{},", process, thread);
    fmt::format_to(out(), R"({}"ph":"M","name":"thread_name","args":{{"name":{}}}}})", place,
                   json_string(row.name));
    for (const timing::Timeline::Line* line : row.lines) {
      for (const Span& span : line->spans) write_span(place, line->kind, span);
    }
  }

  void write_span(const std::string& place, Track::Kind kind, const Span& span) {
    fmt::format_to(out(), FMT_COMPILE(R"({}"ph":"X","ts":{}e-6,"dur":{}e-6,)"), place, span.start,
                   span.duration);
    if (span.flow != 0) {
      fmt::format_to(out(), FMT_COMPILE(R"("bind_id":{},"flow_{}":true,)"), span.flow,
                     kind == Track::kTransfers ? "out" : "in");
    }
    fmt::format_to(out(), FMT_COMPILE(R"({}"count":{})"), name_and_source(kind, span.label),
                   span.count);
    if (carries_bytes(kind)) fmt::format_to(out(), FMT_COMPILE(R"(,"bytes":{})"), span.amount);
    json_.append(std::string_view("}}"));
  }

  // Leaves the arguments open.
  const std::string& name_and_source(Track::Kind kind, timing::LabelId id) {
    std::string& json = labels_[{kind, id}];
    if (!json.empty()) return json;
    const timing::Label& label = timeline_.label_of(id);
    json = fmt::format(R"("name":{},"args":{{)", json_string(title_of(kind, label)));
    if (!label.file.empty()) {
      json +=
          fmt::format(R"("source":{},)", json_string(fmt::format("{}:{}", label.file, label.line)));
    }
    return json;
  }

  void write_graph(size_t process, const Plane::Graph& graph) {
    const std::string head =
        fmt::format(",\n{{\"pid\":{},\"ph\":\"C\",\"name\":{},\"args\":{{{}:", process,
                    json_string(graph.title), json_string(graph.series));
    for (const timing::Meter::Sample& sample : graph.samples) {
      fmt::format_to(out(), FMT_COMPILE(R"({}{}}},"ts":{}e-6}})"), head, sample.value,
                     sample.start);
    }
  }

  const timing::Timeline& timeline_;
  fmt::memory_buffer json_;
  std::map<std::pair<Track::Kind, timing::LabelId>, std::string> labels_;
};

}  // namespace

std::string encode_chrome_trace(const timing::Simulator& simulator, std::span<const Plane> planes) {
  return Writer(simulator.timeline()).write(planes);
}

}  // namespace drypod::scheduler
