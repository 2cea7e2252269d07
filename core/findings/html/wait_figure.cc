// A deadlock's wait-for graph: a drawing of its cycle or its first few cores, and a table of all.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>

#include "drypod/core/findings/html/figures.h"

namespace drypod::html {
namespace {

using proto::evidence::Evidence;

constexpr size_t kMostNodes = 8;
constexpr size_t kMostNamed = 4;
constexpr int kRowsInView = 12;
// In pixels.
constexpr double kWidth = 860;
constexpr double kHeight = 280;
constexpr double kNodeWidth = 210;
constexpr double kNodeHeight = 30;

class WaitGraph {
 public:
  WaitGraph(const Finding& finding, const Evidence& evidence)
      : finding_(finding), evidence_(evidence) {}

  std::string drawing() const {
    std::vector<uint32_t> sites(evidence_.cycle().begin(), evidence_.cycle().end());
    const bool has_cycle = !sites.empty();
    if (!has_cycle) {
      sites.resize(finding_.sites.size());
      std::iota(sites.begin(), sites.end(), 0);
    }
    // One node stands for the rest of a long cycle.
    const size_t rest = sites.size() > kMostNodes ? sites.size() - kMostNodes + 1 : 0;
    sites.resize(sites.size() - rest);
    const size_t nodes = sites.size() + (rest > 0 ? 1 : 0);

    std::string arrows;
    for (size_t from = 0; from < nodes; ++from) {
      for (size_t to = 0; to < nodes; ++to) {
        const bool is_of_cycle = has_cycle && to == (from + 1) % nodes;
        const bool waits = is_of_cycle || (std::max(from, to) < sites.size() &&
                                           is_held_up(sites[from], sites[to]));
        if (waits && from != to) arrows += arrow(from, to, nodes, is_of_cycle);
      }
    }
    if (arrows.empty()) return "";
    for (size_t i = 0; i < nodes; ++i) {
      const auto [x, y] = centre_of(i, nodes);
      arrows += fmt::format(
          R"(<rect x="{:.0f}" y="{:.0f}" width="{}" height="{}" rx="6"/><text x="{:.0f}" y="{:.0f}">{}</text>)",
          x - kNodeWidth / 2, y - kNodeHeight / 2, kNodeWidth, kNodeHeight, x, y,
          i < sites.size() ? name_of(sites[i]) : fmt::format("{} more", rest));
    }
    return fmt::format(
        R"(<p class="key">An arrow leads from a core to one that would signal it, if that could go on.</p>)"
        R"(<div class="scroll"><svg class="waits" width="{}" height="{}">{}</svg></div>)",
        kWidth, kHeight, arrows);
  }

  std::string table(int first, int end) const {
    std::string rows;
    for (int i = first; i < end; ++i) {
      const Site& site = finding_.sites[i];
      rows +=
          fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>", name_of(i),
                      site.stack.empty() ? "" : place_of(site.stack[0].file, site.stack[0].line),
                      escape(site.action), whom(evidence_.waits(i)));
    }
    return R"(<div class="scroll"><table class="waiters"><tr><th>Core</th><th>Line</th><th>Wait</th><th>For whom</th></tr>)" +
           rows + "</table></div>";
  }

 private:
  static std::pair<double, double> centre_of(size_t node, size_t nodes) {
    const double angle =
        std::numbers::pi * (2 * static_cast<double>(node) / static_cast<double>(nodes) - 1);
    return {kWidth / 2 + std::cos(angle) * (kWidth - kNodeWidth - 8) / 2,
            kHeight / 2 + std::sin(angle) * (kHeight - kNodeHeight - 8) / 2};
  }

  // It runs from the edge of one box to that of the other.
  static std::string arrow(size_t from, size_t to, size_t nodes, bool is_of_cycle) {
    const auto [x, y] = centre_of(from, nodes);
    const auto [far_x, far_y] = centre_of(to, nodes);
    const double across = far_x - x;
    const double down = far_y - y;
    const double inside = 1 / std::max(std::abs(across) / (kNodeWidth / 2 + 2),
                                       std::abs(down) / (kNodeHeight / 2 + 2));
    return fmt::format(R"(<path class="{}" d="M{:.0f} {:.0f}L{:.0f} {:.0f}"/>)",
                       is_of_cycle ? "cycle" : "link", x + across * inside, y + down * inside,
                       far_x - across * inside, far_y - down * inside);
  }

  bool is_held_up(uint32_t site, uint32_t other) const {
    return site < finding_.sites.size() &&
           std::ranges::count(evidence_.waits(static_cast<int>(site)).held_up_by(), other) > 0;
  }

  std::string name_of(uint32_t site) const {
    return site < finding_.sites.size() ? escape(evidence_.waits(static_cast<int>(site)).core())
                                        : "";
  }

  std::string whom(const proto::evidence::Wait& wait) const {
    std::vector<std::string> names;
    for (const uint32_t other : wait.held_up_by() | std::views::take(kMostNamed))
      names.push_back(name_of(other));
    if (const size_t all = wait.held_up_by_size(); all > kMostNamed)
      names.push_back(fmt::format("{} more", all - kMostNamed));
    if (!names.empty()) return fmt::to_string(fmt::join(names, ", "));
    if (wait.earlier_signallers().empty()) return "nobody: no core has signalled it";
    return escape(
        fmt::format("signalled before by {}", fmt::join(wait.earlier_signallers(), "; ")));
  }

  const Finding& finding_;
  const Evidence& evidence_;
};

}  // namespace

std::string wait_figure(const Finding& finding, const Evidence& evidence) {
  const int waits = evidence.waits_size();
  if (waits == 0 || waits != std::ssize(finding.sites)) return "";
  const WaitGraph graph(finding, evidence);
  std::string text = "<h3>Who waits for whom</h3>" + graph.drawing() +
                     graph.table(0, std::min(waits, kRowsInView));
  if (waits <= kRowsInView) return text;
  return text + fmt::format("<details><summary>{} more</summary>{}</details>", waits - kRowsInView,
                            graph.table(kRowsInView, waits));
}

}  // namespace drypod::html
