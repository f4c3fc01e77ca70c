#include "worker/algorithms/sac/replay_buffer.h"

#include <algorithm>

#include "core/base/status_macros.h"

namespace eligo::sac {
namespace {

// Smaller blocks would leave holes in the heap. A page takes memory only once it is written.
constexpr size_t kBlockBytes = size_t{8} << 20;
// Of a replay that is sound, at least about a quarter of the frames are transitions.
constexpr int kMostTries = 10'000;

absl::Status DamagedReplay() { return absl::DataLossError("its replay is damaged"); }

}  // namespace

Replayed::Replayed(const Widths& widths, size_t size)
    : observations(2 * size * widths.observation),
      masks(2 * size * widths.mask),
      amounts(size * widths.amounts),
      choices(size * widths.choices),
      rewards(size),
      terminated(size) {}

int64_t ReplayBuffer::Capacity(int64_t asked, int envs, int history) {
  // A step of all environments adds at most two frames for each.
  return std::max(asked, int64_t{4} * envs * (history + 1));
}

ReplayBuffer::ReplayBuffer(const v1::Task& task, int history, int envs, int64_t asked)
    : format_(task, history),
      history_(history),
      capacity_(Capacity(asked, envs, history)),
      block_frames_(std::clamp<int64_t>(kBlockBytes / format_.bytes(), 1, capacity_)),
      latest_(envs, kNoFrame) {}

const std::byte* ReplayBuffer::Frame(int64_t index) const {
  const int64_t place = index % capacity_;
  return &blocks_[place / block_frames_][place % block_frames_ * format_.bytes()];
}

std::byte* ReplayBuffer::RoomFor(int64_t index) {
  const int64_t place = index % capacity_;
  while (std::ssize(blocks_) <= place / block_frames_) {
    blocks_.push_back(std::make_unique_for_overwrite<std::byte[]>(block_frames_ * format_.bytes()));
  }
  return &blocks_[place / block_frames_][place % block_frames_ * format_.bytes()];
}

absl::Status ReplayBuffer::Append(int env, Link::Kind kind, const Step& step,
                                  std::span<const float> observation,
                                  std::span<const uint8_t> mask) {
  const Link link = {kind, kind == Link::kStart ? 0 : static_cast<uint32_t>(end_ - latest_[env])};
  latest_[env] = end_++;
  return format_.Write(link, step, observation.last(format_.values()), mask, RoomFor(latest_[env]));
}

absl::Status ReplayBuffer::Add(int env, const Transition& transition) {
  const auto& [observation, mask, step, ending, next_observation, next_mask] = transition;
  if (ending != Ending::kIdle) {
    if (latest_[env] == kNoFrame) {
      ELIGO_RETURN_IF_ERROR(Append(env, Link::kStart, {}, observation, mask));
    }
    Link::Kind kind = ending == Ending::kTerminated ? Link::kTerminated : Link::kStep;
    if (ending == Ending::kTruncated && history_ > 1 &&
        std::ranges::equal(observation, next_observation)) {
      kind = Link::kUnchanged;
    }
    ELIGO_RETURN_IF_ERROR(Append(env, kind, step, next_observation, next_mask));
  }
  if (ending == Ending::kIdle || ending == Ending::kTruncated) Interrupt(env);
  return absl::OkStatus();
}

bool ReplayBuffer::IsTransition(int64_t index) const {
  Link link = FrameFormat::LinkOf(Frame(index));
  if (link.kind == Link::kStart) return false;
  for (int followed = 0; followed < history_; ++followed) {
    index -= link.back;
    if (index < begin()) return false;
    link = FrameFormat::LinkOf(Frame(index));
    if (link.kind != Link::kStep) break;
  }
  return true;
}

void ReplayBuffer::Show(int64_t index, size_t row, Replayed& replayed) const {
  const Widths& widths = format_.widths();
  format_.ReadMask(Frame(index), replayed.masks.data() + row * widths.mask);
  float* const stack = &replayed.observations[row * widths.observation];
  for (int place = history_ - 1; place >= 0; --place) {
    const std::byte* const frame = Frame(index);
    format_.ReadObservation(frame, stack + place * format_.values());
    const Link link = FrameFormat::LinkOf(frame);
    if (link.kind != Link::kStep) return void(std::fill_n(stack, place * format_.values(), 0));
    index -= link.back;
  }
}

absl::Status ReplayBuffer::Draw(RandomStream& random, Replayed& replayed) const {
  const Widths& widths = format_.widths();
  const size_t size = replayed.rewards.size();
  for (size_t row = 0; row < size; ++row) {
    int64_t index = kNoFrame;
    for (int tries = 0; index == kNoFrame || !IsTransition(index); ++tries) {
      if (end_ == 0 || tries == kMostTries) return DamagedReplay();
      index = begin() + static_cast<int64_t>(random.Bits64() % (end_ - begin()));
    }
    const Link link = FrameFormat::LinkOf(Frame(index));
    format_.ReadStep(Frame(index), replayed.rewards[row],
                     replayed.amounts.data() + row * widths.amounts,
                     replayed.choices.data() + row * widths.choices);
    replayed.terminated[row] = link.kind == Link::kTerminated;
    Show(index - link.back, row, replayed);
    Show(link.kind == Link::kStep ? index : index - link.back, size + row, replayed);
    if (link.kind == Link::kUnchanged) {
      format_.ReadMask(Frame(index), replayed.masks.data() + (size + row) * widths.mask);
    }
  }
  return absl::OkStatus();
}

std::vector<int64_t> ReplayBuffer::Places() const {
  std::vector<int64_t> places = latest_;
  places.push_back(end_);
  return places;
}

ReplayNews ReplayBuffer::FramesAfter(int64_t stored_bytes, Spool& spool) const {
  const auto bytes = static_cast<int64_t>(format_.bytes());
  const int64_t first = std::clamp(stored_bytes / bytes, begin(), end_);
  ReplayNews news = {begin() * bytes, spool.Zeros((end_ - first) * bytes)};
  std::byte* next = news.bytes.Mutable<std::byte>().data();
  for (int64_t index = first; index < end_;) {
    const int64_t place = index % capacity_;
    const int64_t frames =
        std::min({end_ - index, capacity_ - place, block_frames_ - place % block_frames_});
    std::copy_n(Frame(index), frames * bytes, next);
    PageOut({reinterpret_cast<const char*>(next), static_cast<size_t>(frames * bytes)});
    next += frames * bytes;
    index += frames;
  }
  return news;
}

absl::Status ReplayBuffer::RestorePlaces(std::span<const int64_t> places) {
  if (places.size() != latest_.size() + 1) return DamagedReplay();
  end_ = places.back();
  if (end_ < 0 || std::cmp_greater(end_, (uint64_t{1} << 62) / format_.bytes()))
    return DamagedReplay();
  latest_.assign(places.begin(), places.end() - 1);
  const auto possible = [&](int64_t index) {
    return index == kNoFrame || (index >= begin() && index < end_);
  };
  return std::ranges::all_of(latest_, possible) ? absl::OkStatus() : DamagedReplay();
}

absl::Status ReplayBuffer::RestoreFrames(std::string_view bytes) {
  if (bytes.size() != (end_ - begin()) * format_.bytes()) return DamagedReplay();
  for (int64_t index = begin(); index < end_;) {
    const std::string_view block = bytes.substr(0, block_frames_ * format_.bytes());
    for (size_t at = 0; at < block.size(); at += format_.bytes()) {
      std::byte* const frame = RoomFor(index++);
      block.copy(reinterpret_cast<char*>(frame), format_.bytes(), at);
      if (!format_.IsSound(frame)) return DamagedReplay();
    }
    PageOut(block);
    bytes.remove_prefix(block.size());
  }
  return absl::OkStatus();
}

}  // namespace eligo::sac
