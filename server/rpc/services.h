// The gRPC services: thin adapters onto the api and the host, which must outlive them.
#pragma once

#include <grpcpp/impl/service_type.h>

#include <functional>
#include <memory>
#include <string>

#include "server/api/job_api.h"
#include "server/coordinator/host.h"

namespace eligo {

std::unique_ptr<grpc::Service> MakeJobService(JobApi& api, const std::string& token);

// Tensors that are on their way in may take `receive_bytes`, over all workers. `on_end` hears
// how each stream ended.
std::unique_ptr<grpc::Service> MakeWorkerService(Host& host, const std::string& token,
                                                 uint64_t receive_bytes,
                                                 std::function<void(const grpc::Status&)> on_end);

}  // namespace eligo
