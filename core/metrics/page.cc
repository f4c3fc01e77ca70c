#include "core/metrics/page.h"

#include <algorithm>
#include <string>

namespace eligo {

void MetricsPage::Counter(const Metric& metric, Labels labels, double value) {
  Add(metric, prometheus::MetricType::Counter, std::move(labels)).counter.value = value;
}

void MetricsPage::Gauge(const Metric& metric, Labels labels, double value) {
  Add(metric, prometheus::MetricType::Gauge, std::move(labels)).gauge.value = value;
}

void MetricsPage::Histogram(const Metric& metric, Labels labels,
                            const prometheus::Histogram& histogram) {
  Add(metric, prometheus::MetricType::Histogram, std::move(labels)).histogram =
      histogram.Collect().histogram;
}

prometheus::ClientMetric& MetricsPage::Add(const Metric& metric, prometheus::MetricType type,
                                           Labels labels) {
  auto family = std::ranges::find(families_, metric.name, &prometheus::MetricFamily::name);
  if (family == families_.end()) {
    family = families_.insert(family, {std::string(metric.name), std::string(metric.help), type});
  }
  return family->metric.emplace_back(prometheus::ClientMetric{.label = std::move(labels)});
}

}  // namespace eligo
