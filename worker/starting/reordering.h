// Moves a model's parameters to where they belong when its input or its output has a new order.
#pragma once

#include "absl/status/status.h"
#include "core/tensor/tensor_list.h"
#include "worker/envs/matching.h"
#include "worker/model/graph.h"

namespace eligo {

// Takes a tensor as [any, places, `run`], and gives place i the values of place `places[i]`.
void ReorderTensor(TensorList& parameters, int entry, const Permutation& places, int64_t run = 1);

// The graphs are of one model, for two orders of the observation's parts. Makes the parameters of
// `before` into those with which `now` computes the same. Fails with InvalidArgument, naming the
// node, if there are none.
absl::Status FollowObservation(const Graph& before, const Graph& now,
                               const Permutation& observation, TensorList& parameters);

}  // namespace eligo
