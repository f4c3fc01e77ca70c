#include "server/store/checkpoint_file.h"

#include <algorithm>
#include <cstring>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "core/files.h"
#include "core/job/resolve.h"
#include "core/status_macros.h"

namespace eligo {
namespace {

constexpr std::string_view kMagic = "ELIGOCKP";
constexpr uint32_t kFormatVersion = 1;
constexpr size_t kWord = sizeof(uint32_t);
constexpr size_t kWeightBuffers = 3;
constexpr size_t kFirstShard = kWeightBuffers + 2;

std::string Word(uint32_t value) { return {reinterpret_cast<const char*>(&value), kWord}; }

uint32_t TakeWord(std::string_view& bytes) {
  uint32_t value = 0;
  std::memcpy(&value, bytes.data(), kWord);
  bytes.remove_prefix(kWord);
  return value;
}

absl::Status ReadMoment(const Manifest& manifest, bool used, Buffer buffer, TensorList& moment) {
  ELIGO_ASSIGN_OR_RETURN(moment,
                         TensorList::FromBuffer(used ? manifest : Manifest(), std::move(buffer)));
  return absl::OkStatus();
}

bool IsSound(const v1::Tally& tally) {
  constexpr int64_t kMost = int64_t{1} << 62;
  return std::ranges::all_of(std::array{tally.updates(), tally.steps(), tally.episodes(),
                                        tally.dropped_gradients()},
                             [](int64_t count) { return count >= 0 && count < kMost; }) &&
         tally.window_size() <= kEpisodeWindow;
}

absl::StatusOr<Checkpoint> ParseBody(std::string_view body) {
  Checkpoint checkpoint;
  v1::CheckpointHeader& header = checkpoint.header;
  const uint32_t header_size = TakeWord(body);
  if (header_size > body.size() || !header.ParseFromString(body.substr(0, header_size))) {
    return absl::DataLossError("its header cannot be read");
  }
  body.remove_prefix(header_size);
  ELIGO_ASSIGN_OR_RETURN(*header.mutable_spec(), ResolveJob(header.spec()));
  ELIGO_ASSIGN_OR_RETURN(checkpoint.layout, Layout::Of(header.spec(), header.blueprint()));
  const Manifest& learned = checkpoint.layout.gradient;
  if (header.buffer_sizes_size() != kFirstShard + header.spec().rollout().shards() ||
      header.optimizer_steps_size() != learned.slots() || !IsSound(header.tally())) {
    return absl::DataLossError("its header contradicts itself");
  }
  std::vector<Buffer> buffers;
  for (const uint64_t size : header.buffer_sizes()) {
    if (size > body.size()) return absl::DataLossError("it ends before its buffers do");
    buffers.push_back(Buffer::CopyOf(body.substr(0, size)));
    body.remove_prefix(size);
  }

  ELIGO_ASSIGN_OR_RETURN(checkpoint.weights,
                         checkpoint.layout.ReadWeights(std::span(buffers).first(kWeightBuffers)));
  const v1::OptimizerKind kind = header.spec().optimizer().kind();
  OptimizerState& optimizer = checkpoint.optimizer;
  ELIGO_RETURN_IF_ERROR(ReadMoment(learned, kind == v1::OPTIMIZER_KIND_ADAM,
                                   buffers[kWeightBuffers], optimizer.first_moment));
  ELIGO_RETURN_IF_ERROR(ReadMoment(learned, kind != v1::OPTIMIZER_KIND_SGD,
                                   buffers[kWeightBuffers + 1], optimizer.second_moment));
  optimizer.steps.assign(header.optimizer_steps().begin(), header.optimizer_steps().end());
  checkpoint.shards.assign(buffers.begin() + kFirstShard, buffers.end());
  header.clear_optimizer_steps();
  header.clear_buffer_sizes();
  return checkpoint;
}

}  // namespace

absl::Status WriteCheckpointFile(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  std::vector<Buffer> buffers;
  Attach(checkpoint.weights, buffers);
  buffers.push_back(checkpoint.optimizer.first_moment.buffer());
  buffers.push_back(checkpoint.optimizer.second_moment.buffer());
  buffers.insert(buffers.end(), checkpoint.shards.begin(), checkpoint.shards.end());
  v1::CheckpointHeader header = checkpoint.header;
  for (const int64_t steps : checkpoint.optimizer.steps) header.add_optimizer_steps(steps);
  for (const Buffer& buffer : buffers) header.add_buffer_sizes(buffer.size());

  ELIGO_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path.parent_path()));
  absl::crc32c_t checksum{0};
  const auto write = [&](std::string_view bytes) {
    checksum = absl::ExtendCrc32c(checksum, bytes);
    return file.Write(bytes);
  };
  const std::string text = header.SerializeAsString();
  ELIGO_RETURN_IF_ERROR(write(absl::StrCat(kMagic, Word(kFormatVersion), Word(text.size()), text)));
  for (const Buffer& buffer : buffers) ELIGO_RETURN_IF_ERROR(write(buffer.bytes()));
  ELIGO_RETURN_IF_ERROR(file.Write(Word(static_cast<uint32_t>(checksum))));
  return file.Commit(path);
}

absl::StatusOr<Checkpoint> ParseCheckpoint(std::string_view file) {
  if (file.size() < kMagic.size() + 3 * kWord || !file.starts_with(kMagic)) {
    return absl::DataLossError("it does not begin as a checkpoint does");
  }
  std::string_view trailer = file.substr(file.size() - kWord);
  file.remove_suffix(kWord);
  if (TakeWord(trailer) != static_cast<uint32_t>(absl::ComputeCrc32c(file))) {
    return absl::DataLossError("its checksum does not match");
  }
  file.remove_prefix(kMagic.size());
  const uint32_t version = TakeWord(file);
  if (version > kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat("it has format ", version,
                                                      ", and this eligo reads up to ",
                                                      kFormatVersion, "; upgrade eligo"));
  }
  absl::StatusOr<Checkpoint> checkpoint = ParseBody(file);
  if (!checkpoint.ok()) return absl::DataLossError(checkpoint.status().message());
  return checkpoint;
}

}  // namespace eligo
