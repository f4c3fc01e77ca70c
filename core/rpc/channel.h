// Dialling a coordinator, as both workers and clients do.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/support/status.h>

#include <memory>

#include "absl/status/status.h"
#include "core/rpc/endpoint.h"

namespace eligo {

std::shared_ptr<grpc::Channel> Dial(const Endpoint& endpoint);

// Gives a call the endpoint's token.
void Authorize(const Endpoint& endpoint, grpc::ClientContext& context);

// The same code. Where the coordinator was not reached, the message names its address.
absl::Status FromGrpc(const grpc::Status& status, const Endpoint& endpoint);

}  // namespace eligo
