#include "core/metrics/listener.h"

#include <prometheus/exposer.h>

#include <exception>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/metrics/page.h"
#include "core/rpc/endpoint.h"

namespace eligo {
namespace {

class Source final : public prometheus::Collectable {
 public:
  explicit Source(MetricsListener::Writer write) : write_(std::move(write)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    MetricsPage page;
    write_(page);
    return page.families();
  }

 private:
  const MetricsListener::Writer write_;
};

class HttpListener final : public MetricsListener {
 public:
  // Throws if it cannot listen.
  HttpListener(const std::string& address, Writer write)
      : host_(address.substr(0, address.rfind(':'))),
        source_(std::make_shared<Source>(std::move(write))),
        // A caller that says nothing holds a thread until the time-out.
        exposer_({"listening_ports", address, "num_threads", "4", "request_timeout_ms", "3000"}) {
    exposer_.RegisterCollectable(source_);
  }

  std::string url() const override {
    return absl::StrCat("http://", host_, ":", exposer_.GetListeningPorts().front(), "/metrics");
  }

 private:
  const std::string host_;
  const std::shared_ptr<Source> source_;
  prometheus::Exposer exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsListener>> MetricsListener::Start(const std::string& address,
                                                                        Writer write) {
  ELIGO_RETURN_IF_ERROR(CheckAddress(address));
  try {
    return std::make_unique<HttpListener>(address, std::move(write));
  } catch (const std::exception&) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot serve metrics on ", address,
                     "; is the port in use? Give --metrics-listen another address, or off"));
  }
}

}  // namespace eligo
