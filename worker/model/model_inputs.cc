#include "worker/model/model_inputs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/model/chain.h"
#include "worker/model/errors.h"

namespace eligo {
namespace {

// Stored policies depend on these, and on the two functions that add convolutions.
constexpr int64_t kSmallestSide = 8;
constexpr int64_t kLargestLastSide = 7;
constexpr int kImageFeatures = 128;
constexpr int64_t kSmallestBoardSide = 3;
constexpr int64_t kMostPlanesOfWideKernel = 4;
constexpr int kBoardFeatures = 64;

struct Image {
  // The channels are on the smaller of the two outer axes. A square board may have more.
  explicit Image(const ObservationPart& array)
      : Image(array.shape,
              array.shape.size() == 3 && (array.shape[2] < array.shape[0] ||
                                          (!array.image && array.shape[0] == array.shape[1]))) {}
  Image(const Shape& shape, bool channels_last)
      : channels_last(channels_last),
        channels(shape.size() == 2 ? 1 : shape[channels_last ? 2 : 0]),
        height(shape.end()[channels_last ? -3 : -2]),
        width(shape.end()[channels_last ? -2 : -1]) {}

  int64_t side() const { return std::min(height, width); }

  bool channels_last;
  int64_t channels;
  int64_t height;
  int64_t width;
};

void AddReshape(Chain& chain, std::string name, const Shape& shape) {
  chain.Add(std::move(name)).mutable_reshape()->mutable_shape()->Assign(shape.begin(), shape.end());
}

// The frames of a history are further channels.
void AddChannelsFirst(Chain& chain, const std::string& name, const Image& image, int64_t frames) {
  if (image.channels_last) {
    AddReshape(chain, name + ".frames", {frames, image.height * image.width, image.channels});
    v1::Permute& permute = *chain.Add(name + ".permute").mutable_permute();
    for (const int axis : {0, 2, 1}) permute.add_axes(axis);
  }
  AddReshape(chain, name + ".channels", {frames * image.channels, image.height, image.width});
}

struct Convolution {
  int channels;
  int kernel;
  int stride;
  int padding;
};

void AddConvolution(Chain& chain, const std::string& name, const Convolution& sizes) {
  v1::Conv2d& conv = *chain.Add(name).mutable_conv2d();
  conv.set_channels(sizes.channels);
  conv.add_kernel(sizes.kernel);
  conv.add_stride(sizes.stride);
  conv.mutable_padding()->set_all(sizes.padding);
  conv.set_bias(true);
  chain.AddActivation(name, v1::ACTIVATION_RELU);
}

void AddImageFeatures(Chain& chain, const std::string& name, const Image& image, int64_t frames) {
  chain.Add(name + ".scaled").mutable_weighted_sum()->add_weights(1.0 / 255);
  AddChannelsFirst(chain, name, image, frames);
  int64_t side = image.side();
  for (int layer = 0; layer < 2 || side > kLargestLastSide; ++layer) {
    const int stride = layer == 0 && side >= 48 ? 4 : side > kLargestLastSide ? 2 : 1;
    AddConvolution(chain, absl::StrCat(name, ".", layer),
                   {.channels = layer == 0 ? 16 : 32,
                    .kernel = stride == 1 ? 3 : 2 * stride,
                    .stride = stride,
                    .padding = stride / 2});
    side = stride == 1 ? side - 2 : side / stride;
  }
  chain.AddHidden(name + ".features", kImageFeatures);
}

// One wide kernel, in which each square sees the lines through it, learns sooner than a stack of
// narrow ones.
void AddBoardFeatures(Chain& chain, const std::string& name, const Image& board, int64_t frames) {
  AddChannelsFirst(chain, name, board, frames);
  const int reach = board.channels > kMostPlanesOfWideKernel
                        ? 1
                        : static_cast<int>(std::min<int64_t>(board.side() - 1, 3));
  AddConvolution(chain, name + ".0",
                 {.channels = 32, .kernel = 2 * reach + 1, .stride = 1, .padding = reach});
  chain.AddHidden(name + ".features", kBoardFeatures);
}

}  // namespace

bool IsBoard(const ObservationPart& array) {
  return array.bytes && !array.image && array.shape.size() == 3 &&
         Image(array).side() >= kSmallestBoardSide;
}

bool IsConvolved(const ObservationPart& array, bool in_game) {
  if (!array.image) return in_game && IsBoard(array);
  return (array.shape.size() == 2 || array.shape.size() == 3) &&
         Image(array).side() >= kSmallestSide;
}

absl::StatusOr<ModelInputs> ModelInputs::Of(const v1::Task& task,
                                            std::span<const std::string> critic_only,
                                            bool in_game) {
  std::vector<ObservationPart> named;
  for (const std::string& key : critic_only) {
    const absl::StatusOr<ObservationPart> part = FindObservationPart(task, key);
    if (!part.ok()) return ModelError("env.critic_only ", part.status().message());
    named.push_back(*part);
  }
  ModelInputs inputs = {.frames = CountFrames(task), .in_game = in_game};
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
    return convolve_images && IsConvolved(array, in_game);
  };
  const bool has_images = std::ranges::any_of(arrays, convolved);
  if (!has_images && critic_only.empty()) return std::string(kObservationName);
  std::vector<std::string> results;
  for (int images = 0; const ObservationPart& array : arrays) {
    Chain chain(graph, array.name());
    if (!convolved(array)) {
      const Shape shape = has_images || frames == 1 ? Shape{-1} : Shape{frames, -1};
      AddReshape(chain, absl::StrCat(prefix, "part", results.size()), shape);
    } else if (array.image) {
      AddImageFeatures(chain, absl::StrCat(prefix, "image", images++), Image(array), frames);
    } else {
      AddBoardFeatures(chain, absl::StrCat(prefix, "board", images++), Image(array), frames);
    }
    results.push_back(chain.last());
  }
  return Chain::Joining(graph, results, prefix + "parts").last();
}

}  // namespace eligo
