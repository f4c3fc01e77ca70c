// The gRPC services: thin adapters onto what they are given, which must outlive them.
#pragma once

#include <grpcpp/impl/service_type.h>

#include <functional>
#include <memory>
#include <string>

#include "server/api/job_api.h"
#include "server/coordinator/host.h"
#include "server/rpc/gate.h"

namespace eligo {

std::unique_ptr<grpc::Service> MakeJobService(JobApi& api, Gate& gate);

// Tensors that are on their way in may take `receive_bytes`, over all workers. `on_end` hears
// how each stream ended. What jobs print goes to the state folder.
std::unique_ptr<grpc::Service> MakeWorkerService(Host& host, StateFolder& state,
                                                 const std::string& token,
                                                 Gate::PeerCheck check_peer, uint64_t receive_bytes,
                                                 std::function<void(const grpc::Status&)> on_end);

}  // namespace eligo
