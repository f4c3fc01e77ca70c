// What a replay is made of. A frame holds one observation, and the step that led to it:
//
//   link: uint32   reward: float32   amounts: float32   choices: int32   mask: uint8   observation
//
// The link is 4 times the distance back to its environment's frame before, plus its Kind. The
// observation's values are float32, or uint8 where their space has only such. With `env.history`,
// it is only the newest of the stack. Numbers are little-endian, and not aligned.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "eligo/v1/task.pb.h"
#include "worker/envs/widths.h"

namespace eligo::sac {

struct Link {
  enum Kind : uint8_t {
    kStart,  // No step led to it, and it begins an episode.
    kStep,
    kTerminated,  // The step ended its episode, and the observation begins the next.
    kUnchanged,   // The step was cut off, and left the whole stack of a history as it was.
  };

  Kind kind = kStart;
  uint32_t back = 0;
};

// As the model has it.
struct Step {
  float reward = 0;
  std::span<const float> amounts;
  std::span<const int32_t> choices;
};

class FrameFormat {
 public:
  FrameFormat(const v1::Task& task, int history);

  size_t bytes() const { return bytes_; }
  size_t values() const { return values_; }  // Of one frame's observation.
  const Widths& widths() const { return widths_; }

  // Fails with InvalidArgument if a value that its space says is a byte is not one.
  absl::Status Write(Link link, const Step& step, std::span<const float> observation,
                     std::span<const uint8_t> mask, std::byte* frame) const;

  static Link LinkOf(const std::byte* frame);
  void ReadStep(const std::byte* frame, float& reward, float* amounts, int32_t* choices) const;
  void ReadObservation(const std::byte* frame, float* observation) const;
  void ReadMask(const std::byte* frame, uint8_t* mask) const;

  // Whether it can be learned from without reading out of bounds.
  bool IsSound(const std::byte* frame) const;

 private:
  struct Run {
    size_t size;
    bool of_bytes;
  };

  void AddRuns(const v1::Space& space);

  Widths widths_;
  std::vector<int> sizes_;  // Of the choices.
  size_t values_;
  std::vector<Run> runs_;
  size_t choices_at_;
  size_t mask_at_;
  size_t bytes_;
};

}  // namespace eligo::sac
