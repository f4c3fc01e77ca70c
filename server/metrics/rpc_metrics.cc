#include "server/metrics/rpc_metrics.h"

#include <grpcpp/support/server_interceptor.h>

#include <array>
#include <atomic>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/base/steady_time.h"
#include "eligo/v1/job_service.pb.h"
#include "eligo/v1/worker_service.pb.h"

namespace eligo {
namespace {

namespace hooks = grpc::experimental;

constexpr Metric kCalls = {"eligo_rpcs_total", "Finished gRPC calls."};
constexpr Metric kDuration = {"eligo_rpc_duration_seconds", "Of gRPC calls that are not streams."};

constexpr int kCodes = grpc::UNAUTHENTICATED + 1;
constexpr std::string_view kWork = "/eligo.v1.WorkerService/Work";

}  // namespace

struct RpcMetrics::Method {
  void Count(const grpc::Status& status) {
    const size_t code = status.error_code();
    ++calls[code < kCodes ? code : size_t{grpc::UNKNOWN}];
  }

  std::string name;
  bool stream = false;
  std::array<std::atomic<int64_t>, kCodes> calls{};
  prometheus::Histogram duration{
      prometheus::Histogram::BucketBoundaries{2.5e-4, 1e-3, 2.5e-3, 0.01, 0.025, 0.1, 0.25, 1, 10}};
};

class RpcMetrics::Call final : public hooks::Interceptor {
 public:
  explicit Call(Method& method) : method_(method) {}

  void Intercept(hooks::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(hooks::InterceptionHookPoints::PRE_SEND_STATUS)) {
      method_.Count(batch->GetSendStatus());
      method_.duration.Observe(absl::ToDoubleSeconds(SteadyNow() - start_));
    }
    batch->Proceed();
  }

 private:
  Method& method_;
  const absl::Time start_ = SteadyNow();
};

class RpcMetrics::Calls final : public hooks::ServerInterceptorFactoryInterface {
 public:
  explicit Calls(RpcMetrics& metrics) : metrics_(metrics) {}

  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    if (call->method() == nullptr || call->method() == kWork) return nullptr;
    const auto found = metrics_.methods_.find(call->method());
    return found == metrics_.methods_.end() ? nullptr : new Call(*found->second);
  }

 private:
  RpcMetrics& metrics_;
};

RpcMetrics::RpcMetrics() {
  for (const auto* message : {v1::GetJobRequest::descriptor(), v1::WorkRequest::descriptor()}) {
    const google::protobuf::ServiceDescriptor& service = *message->file()->service(0);
    for (int i = 0; i < service.method_count(); ++i) {
      const google::protobuf::MethodDescriptor& method = *service.method(i);
      methods_[absl::StrCat("/", service.full_name(), "/", method.name())] =
          std::make_unique<Method>(std::string(method.name()),
                                   method.client_streaming() || method.server_streaming());
    }
  }
}

RpcMetrics::~RpcMetrics() = default;

void RpcMetrics::Watch(grpc::ServerBuilder& builder) {
  std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<Calls>(*this));
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

void RpcMetrics::WorkEnded(const grpc::Status& status) {
  methods_.find(kWork)->second->Count(status);
}

void RpcMetrics::Write(MetricsPage& page) const {
  for (const auto& [path, method] : methods_) {
    // Zeros too, since a rate would miss the error that began a series.
    for (int code = 0; code < kCodes; ++code) {
      const std::string name = absl::StatusCodeToString(static_cast<absl::StatusCode>(code));
      page.Counter(kCalls, {{"method", method->name}, {"code", name}}, method->calls[code]);
    }
    if (!method->stream) page.Histogram(kDuration, {{"method", method->name}}, method->duration);
  }
}

}  // namespace eligo
