#include "worker/algorithms/sac/frames.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "core/tensor/manifest.h"
#include "worker/rollout/kernels.h"

namespace eligo::sac {
namespace {

constexpr size_t kRewardAt = sizeof(uint32_t);
constexpr size_t kAmountsAt = kRewardAt + sizeof(float);

template <typename T>
std::byte* PutValues(std::span<const T> values, std::byte* to) {
  return std::ranges::copy(std::as_bytes(values), to).out;
}

template <typename T>
void GetValues(const std::byte* from, size_t count, T* values) {
  std::copy_n(from, count * sizeof(T), reinterpret_cast<std::byte*>(values));
}

}  // namespace

FrameFormat::FrameFormat(const v1::Task& task, int history)
    : widths_(task),
      sizes_(task.discrete().sizes().begin(), task.discrete().sizes().end()),
      values_(widths_.observation / history),
      choices_at_(kAmountsAt + sizeof(float) * widths_.amounts),
      mask_at_(choices_at_ + sizeof(int32_t) * widths_.choices),
      bytes_(mask_at_ + widths_.mask) {
  task.has_observation_space() ? AddRuns(task.observation_space())
                               : runs_.push_back({values_, false});
  for (const auto [size, of_bytes] : runs_) bytes_ += size * (of_bytes ? 1 : sizeof(float));
}

void FrameFormat::AddRuns(const v1::Space& space) {
  if (HasParts(space)) {
    return ForEachPart(space, [&](const auto& /*key*/, const v1::Space& part) { AddRuns(part); });
  }
  const auto& sizes = space.multi_discrete().sizes();
  const size_t size = space.has_box() ? ElementCount(space.box().shape())
                      : space.has_multi_binary()
                          ? ElementCount(space.multi_binary().shape())
                          : std::accumulate(sizes.begin(), sizes.end(), space.discrete().size());
  const bool of_bytes = !space.has_box() || space.dtype() == "uint8" || space.dtype() == "bool";
  if (runs_.empty() || runs_.back().of_bytes != of_bytes) runs_.push_back({0, of_bytes});
  runs_.back().size += size;
}

absl::Status FrameFormat::Write(Link link, const Step& step, std::span<const float> observation,
                                std::span<const uint8_t> mask, std::byte* frame) const {
  const uint32_t word = link.back * 4 + link.kind;
  std::fill_n(frame, mask_at_, std::byte{0});
  std::memcpy(frame, &word, sizeof(word));
  std::memcpy(frame + kRewardAt, &step.reward, sizeof(step.reward));
  PutValues(step.amounts, frame + kAmountsAt);
  PutValues(step.choices, frame + choices_at_);
  std::byte* next = PutValues(mask, frame + mask_at_);
  for (size_t first = 0; const auto [size, of_bytes] : runs_) {
    const std::span<const float> run = observation.subspan(first, size);
    if (!of_bytes) {
      next = PutValues(run, next);
    } else if (AreBytes(run)) {
      ToBytes(run, reinterpret_cast<uint8_t*>(next));
      next += size;
    } else {
      const size_t i =
          std::ranges::find_if(run, [](float x) { return !AreBytes({&x, 1}); }) - run.begin();
      return absl::InvalidArgumentError(absl::StrCat(
          "observation[", first + i, "] is ", run[i],
          ", but its space has only whole numbers from 0 to 255, which sac keeps as bytes; give "
          "the space the dtype float32"));
    }
    first += size;
  }
  return absl::OkStatus();
}

Link FrameFormat::LinkOf(const std::byte* frame) {
  uint32_t word = 0;
  GetValues(frame, 1, &word);
  return {static_cast<Link::Kind>(word % 4), word / 4};
}

void FrameFormat::ReadStep(const std::byte* frame, float& reward, float* amounts,
                           int32_t* choices) const {
  GetValues(frame + kRewardAt, 1, &reward);
  GetValues(frame + kAmountsAt, widths_.amounts, amounts);
  GetValues(frame + choices_at_, widths_.choices, choices);
}

void FrameFormat::ReadObservation(const std::byte* frame, float* observation) const {
  const std::byte* next = frame + mask_at_ + widths_.mask;
  for (const auto [size, of_bytes] : runs_) {
    of_bytes ? FromBytes(reinterpret_cast<const uint8_t*>(next), {observation, size})
             : GetValues(next, size, observation);
    next += size * (of_bytes ? 1 : sizeof(float));
    observation += size;
  }
}

void FrameFormat::ReadMask(const std::byte* frame, uint8_t* mask) const {
  GetValues(frame + mask_at_, widths_.mask, mask);
}

bool FrameFormat::IsSound(const std::byte* frame) const {
  const auto [kind, back] = LinkOf(frame);
  if ((kind == Link::kStart) != (back == 0)) return false;
  for (size_t i = 0; i < sizes_.size(); ++i) {
    int32_t choice = 0;
    GetValues(frame + choices_at_ + i * sizeof(choice), 1, &choice);
    if (choice < 0 || choice >= sizes_[i]) return false;
  }
  return true;
}

}  // namespace eligo::sac
