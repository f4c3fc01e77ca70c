#include "worker/model/model_inputs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/model/chain.h"
#include "worker/model/errors.h"

namespace eligo {
namespace {

// Stored policies depend on these, and on AddConvolutions.
constexpr int64_t kSmallestSide = 8;
constexpr int64_t kLargestLastSide = 7;
constexpr int kImageFeatures = 128;

struct Image {
  // The channels are on the smaller of the two outer axes.
  explicit Image(const Shape& shape)
      : channels_last(shape.size() == 3 && shape[2] < shape[0]),
        channels(shape.size() == 2 ? 1 : shape[channels_last ? 2 : 0]),
        height(shape.end()[channels_last ? -3 : -2]),
        width(shape.end()[channels_last ? -2 : -1]) {}

  bool channels_last;
  int64_t channels;
  int64_t height;
  int64_t width;
};

void AddReshape(Chain& chain, std::string name, const Shape& shape) {
  chain.Add(std::move(name)).mutable_reshape()->mutable_shape()->Assign(shape.begin(), shape.end());
}

// The frames of a history are further channels.
std::string AddConvolutions(const ObservationPart& array, int64_t frames, const std::string& name,
                            v1::GraphSpec& graph) {
  const Image image(array.shape);
  Chain chain(graph, array.name());
  chain.Add(name + ".scaled").mutable_weighted_sum()->add_weights(1.0 / 255);
  if (image.channels_last) {
    AddReshape(chain, name + ".frames", {frames, image.height * image.width, image.channels});
    v1::Permute& permute = *chain.Add(name + ".permute").mutable_permute();
    for (const int axis : {0, 2, 1}) permute.add_axes(axis);
  }
  AddReshape(chain, name + ".channels", {frames * image.channels, image.height, image.width});

  int64_t side = std::min(image.height, image.width);
  for (int layer = 0; layer < 2 || side > kLargestLastSide; ++layer) {
    const int stride = layer == 0 && side >= 48 ? 4 : side > kLargestLastSide ? 2 : 1;
    const std::string layer_name = absl::StrCat(name, ".", layer);
    v1::Conv2d& conv = *chain.Add(layer_name).mutable_conv2d();
    conv.set_channels(layer == 0 ? 16 : 32);
    conv.add_kernel(stride == 1 ? 3 : 2 * stride);
    conv.add_stride(stride);
    conv.mutable_padding()->set_all(stride / 2);
    conv.set_bias(true);
    chain.AddActivation(layer_name, v1::ACTIVATION_RELU);
    side = stride == 1 ? side - 2 : side / stride;
  }
  chain.AddHidden(name + ".features", kImageFeatures);
  return chain.last();
}

}  // namespace

bool IsConvolved(const ObservationPart& array) {
  if (!array.image || (array.shape.size() != 2 && array.shape.size() != 3)) return false;
  const Image image(array.shape);
  return std::min(image.height, image.width) >= kSmallestSide;
}

absl::StatusOr<ModelInputs> ModelInputs::Of(const v1::Task& task,
                                            std::span<const std::string> critic_only) {
  std::vector<ObservationPart> named;
  for (const std::string& key : critic_only) {
    const absl::StatusOr<ObservationPart> part = FindObservationPart(task, key);
    if (!part.ok()) return ModelError("env.critic_only ", part.status().message());
    named.push_back(*part);
  }
  ModelInputs inputs = {.frames = CountFrames(task)};
  for (const ObservationPart& array : ObservationArrays(task)) {
    const auto holds = [&](const ObservationPart& part) {
      return part.Overlaps(array.start, array.end());
    };
    (std::ranges::any_of(named, holds) ? inputs.critic_only : inputs.shared).push_back(array);
  }
  if (inputs.shared.empty()) return ModelError("env.critic_only leaves the actor nothing to see");
  return inputs;
}

std::string ModelInputs::Gather(std::span<const ObservationPart> arrays, bool convolve_images,
                                const std::string& prefix, v1::GraphSpec& graph) const {
  const auto convolved = [&](const ObservationPart& array) {
    return convolve_images && IsConvolved(array);
  };
  const bool has_images = std::ranges::any_of(arrays, convolved);
  if (!has_images && critic_only.empty()) return std::string(kObservationName);
  std::vector<std::string> results;
  for (int images = 0; const ObservationPart& array : arrays) {
    if (convolved(array)) {
      results.push_back(
          AddConvolutions(array, frames, absl::StrCat(prefix, "image", images++), graph));
      continue;
    }
    Chain chain(graph, array.name());
    const Shape shape = has_images || frames == 1 ? Shape{-1} : Shape{frames, -1};
    AddReshape(chain, absl::StrCat(prefix, "part", results.size()), shape);
    results.push_back(chain.last());
  }
  return Chain::Joining(graph, results, prefix + "parts").last();
}

}  // namespace eligo
