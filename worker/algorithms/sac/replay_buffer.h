#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "core/base/random.h"
#include "core/base/spool.h"
#include "core/learning/replay_index.h"
#include "worker/algorithms/sac/frames.h"
#include "worker/envs/step.h"

namespace eligo::sac {

// Transitions that were drawn for one update.
struct Replayed {
  Replayed(const Widths& widths, size_t size);

  // These two have the rows of all the transitions, and then those of their successors. An episode
  // that terminated is its own successor.
  std::vector<float> observations;
  std::vector<uint8_t> masks;

  std::vector<float> amounts;
  std::vector<int32_t> choices;
  std::vector<float> rewards;
  std::vector<uint8_t> terminated;
};

// The newest steps of one shard's environments, as frames that are only ever appended. A transition
// is a frame together with the one that it links to. It takes memory as it fills.
class ReplayBuffer {
 public:
  // One step of one environment.
  struct Transition {
    std::span<const float> observation;
    std::span<const uint8_t> mask;
    Step step;
    Ending ending;
    // Of the same episode, unless that terminated. Then they are what its environment shows next.
    std::span<const float> next_observation;
    std::span<const uint8_t> next_mask;
  };

  // How many frames it keeps if it is asked for so many: enough to hold a transition.
  static int64_t Capacity(int64_t asked, int envs, int history);

  ReplayBuffer(const v1::Task& task, int history, int envs, int64_t asked);

  // Every step of each environment comes in order, the idle ones too.
  absl::Status Add(int env, const Transition& transition);
  // That environment's next step is the first of an episode that the replay has not seen begin.
  void Interrupt(int env) { latest_[env] = kNoFrame; }

  // Uniformly, and with replacement.
  absl::Status Draw(RandomStream& random, Replayed& replayed) const;

  // It is saved in two parts: these places, and the frames, as a stream of bytes. They are restored
  // in that order. Both fail with DataLoss unless they are what a replay like this one saved.
  std::vector<int64_t> Places() const;
  ReplayNews FramesAfter(int64_t stored_bytes, Spool& spool) const;
  absl::Status RestorePlaces(std::span<const int64_t> places);
  absl::Status RestoreFrames(std::string_view bytes);

 private:
  static constexpr int64_t kNoFrame = -1;

  int64_t begin() const { return std::max<int64_t>(0, end_ - capacity_); }
  const std::byte* Frame(int64_t index) const;
  std::byte* RoomFor(int64_t index);
  absl::Status Append(int env, Link::Kind kind, const Step& step,
                      std::span<const float> observation, std::span<const uint8_t> mask);

  // Whether the frame is a step, and all that its observations need is still kept.
  bool IsTransition(int64_t index) const;
  // Into that row, with its history.
  void Show(int64_t index, size_t row, Replayed& replayed) const;

  const FrameFormat format_;
  const int history_;
  const int64_t capacity_;
  const int64_t block_frames_;
  std::vector<std::unique_ptr<std::byte[]>> blocks_;  // A ring.
  int64_t end_ = 0;                                   // How many frames there have ever been.
  std::vector<int64_t> latest_;  // By environment, the frame with its current observation.
};

}  // namespace eligo::sac
