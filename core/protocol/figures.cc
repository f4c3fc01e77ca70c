#include "core/protocol/figures.h"

#include <algorithm>

namespace eligo {

void ReportFigure(std::string_view name, const Average& average, v1::RolloutReport& report) {
  v1::Figure& figure = *report.add_figures();
  figure.set_name(name);
  figure.set_sum(average.sum);
  figure.set_count(average.count);
}

Figures AddUpFigures(v1::RolloutReport& report) {
  auto& parts = *report.mutable_figures();
  std::stable_sort(
      parts.pointer_begin(), parts.pointer_end(),
      [](const v1::Figure* a, const v1::Figure* b) { return a->shard() < b->shard(); });
  Figures figures;
  for (const v1::Figure& part : parts) figures[part.name()].Add({part.sum(), part.count()});
  return figures;
}

}  // namespace eligo
