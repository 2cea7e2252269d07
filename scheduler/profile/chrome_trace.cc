#include "drypod/scheduler/profile/chrome_trace.h"

#include <fmt/format.h>

#include <array>
#include <boost/json/object.hpp>
#include <boost/json/serializer.hpp>
#include <map>
#include <utility>

namespace drypod::scheduler {
namespace {

namespace json = boost::json;
using timing::Span;
using timing::Track;

double microseconds(timing::Time picoseconds) { return static_cast<double>(picoseconds) / 1e6; }

// A trace can have millions of events, so no document is built. Events that differ only in their
// numbers share one object, which is updated and serialized for each.
class Writer {
 public:
  explicit Writer(const timing::Timeline& timeline) : timeline_(timeline) {}

  std::string write(std::span<const Plane> planes) && {
    for (size_t process = 1; process <= planes.size(); ++process) {
      const Plane& plane = planes[process - 1];
      add({{"ph", "M"},
           {"name", "process_name"},
           {"pid", process},
           {"args", json::object{{"name", plane.name}}}});
      for (const auto& [thread, row] : plane.rows) {
        add({{"pid", process},
             {"tid", thread},
             {"ph", "M"},
             {"name", "thread_name"},
             {"args", json::object{{"name", row.name}}}});
        for (const timing::Timeline::Line* line : row.lines) write_line(process, thread, *line);
      }
      for (const Plane::Graph& graph : plane.graphs) write_graph(process, graph);
    }
    return std::move(text_) + "\n]}\n";
  }

 private:
  void add(const json::object& event) {
    text_ += std::exchange(separator_, ",\n");
    for (serializer_.reset(&event); !serializer_.done();) {
      text_ += serializer_.read(buffer_.data(), buffer_.size());
    }
  }

  void write_line(size_t process, int64_t thread, const timing::Timeline::Line& line) {
    std::map<std::pair<timing::LabelId, bool>, json::object> events;
    for (const Span& span : line.spans) {
      json::object& event = events[{span.label, span.flow != 0}];
      if (event.empty()) {
        const timing::Label& label = timeline_.label_of(span.label);
        event = {{"pid", process},
                 {"tid", thread},
                 {"ph", "X"},
                 {"name", title_of(line.kind, label)},
                 {"args", json::object()}};
        if (span.flow != 0) event[line.kind == Track::kTransfers ? "flow_out" : "flow_in"] = true;
        if (!label.file.empty()) {
          event["args"].get_object()["source"] = fmt::format("{}:{}", label.file, label.line);
        }
      }
      event["ts"] = microseconds(span.start);
      event["dur"] = microseconds(span.duration);
      if (span.flow != 0) event["bind_id"] = span.flow;
      json::object& arguments = event["args"].get_object();
      arguments["count"] = span.count;
      if (carries_bytes(line.kind)) arguments["bytes"] = span.amount;
      add(event);
    }
  }

  void write_graph(size_t process, const Plane::Graph& graph) {
    json::object event{
        {"pid", process}, {"ph", "C"}, {"name", graph.title}, {"ts", 0}, {"args", json::object()}};
    json::value& value = event["args"].get_object()[graph.series];
    for (const timing::Meter::Sample& sample : graph.samples) {
      event["ts"] = microseconds(sample.start);
      value = sample.value;
      add(event);
    }
  }

  const timing::Timeline& timeline_;
  std::string text_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const char* separator_ = "\n";
  json::serializer serializer_;
  std::array<char, 4096> buffer_{};
};

}  // namespace

std::string encode_chrome_trace(const timing::Simulator& simulator, std::span<const Plane> planes) {
  return Writer(simulator.timeline()).write(planes);
}

}  // namespace drypod::scheduler
