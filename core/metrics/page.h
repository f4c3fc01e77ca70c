#pragma once

#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>

#include <string_view>
#include <vector>

namespace eligo {

struct Metric {
  std::string_view name;
  std::string_view help;
};

// The answer to one scrape. It is written anew each time, so a series goes away by being left out.
class MetricsPage {
 public:
  // Values may be any UTF-8 text.
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  void Counter(const Metric& metric, Labels labels, double value);
  void Gauge(const Metric& metric, Labels labels, double value);
  void Histogram(const Metric& metric, Labels labels, const prometheus::Histogram& histogram);

  const std::vector<prometheus::MetricFamily>& families() const { return families_; }

 private:
  prometheus::ClientMetric& Add(const Metric& metric, prometheus::MetricType type, Labels labels);

  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace eligo
