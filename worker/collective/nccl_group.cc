// When a rank dies, NCCL may wait for it for ever. So nothing here blocks: the communicator is
// non-blocking, copies go through pinned memory, and every wait is a poll with a deadline.
#include "worker/collective/nccl_group.h"

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"

namespace eligo {
namespace {

using Clock = std::chrono::steady_clock;

// A call among ranks that are all there ends within this time, so its wait does not sleep.
constexpr auto kSpin = std::chrono::milliseconds(2);
constexpr auto kNap = std::chrono::microseconds(200);

absl::Status Check(cudaError_t result) {
  if (result == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Or the thread's next launch, perhaps another job's, would report it.
  return absl::CancelledError(absl::StrCat("CUDA: ", cudaGetErrorString(result)));
}

absl::Status Check(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  const std::string_view detail = ncclGetLastError(nullptr);
  return absl::CancelledError(
      absl::StrCat("NCCL: ", ncclGetErrorString(result), detail.empty() ? "" : "; ", detail));
}

class NcclGroup final : public Group {
 public:
  NcclGroup(int device, GroupTerms terms) : device_(device), terms_(std::move(terms)) {}
  NcclGroup(const NcclGroup&) = delete;

  ~NcclGroup() override {
    cudaSetDevice(device_);
    Abort();
    if (stream_ != nullptr) {
      cudaStreamSynchronize(stream_);
      cudaStreamDestroy(stream_);
    }
    cudaFree(on_device_);
    cudaFreeHost(pinned_);
  }

  absl::Status Join() {
    ncclUniqueId id;
    if (terms_.id.size() != sizeof(id)) return absl::CancelledError("its id is not one of NCCL's");
    std::memcpy(&id, terms_.id.data(), sizeof(id));
    ELIGO_RETURN_IF_ERROR(Check(cudaSetDevice(device_)));
    ELIGO_RETURN_IF_ERROR(Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)));
    // Now, since allocating may wait for the whole device.
    ELIGO_RETURN_IF_ERROR(Check(cudaMalloc(&on_device_, terms_.ranks * terms_.piece_bytes)));
    ELIGO_RETURN_IF_ERROR(Check(cudaMallocHost(&pinned_, terms_.ranks * terms_.piece_bytes)));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const Clock::time_point start = Clock::now();
    ELIGO_RETURN_IF_ERROR(
        Check(ncclCommInitRankConfig(&communicator_, terms_.ranks, id, terms_.rank, &config)));
    return Await("joining", start);
  }

  int rank() const override { return terms_.rank; }
  int size() const override { return terms_.ranks; }

  absl::StatusOr<std::vector<std::string>> Gather(std::string_view mine) override {
    const uint64_t my_size = mine.size();
    ELIGO_RETURN_IF_ERROR(
        GatherPiece({reinterpret_cast<const char*>(&my_size), sizeof(uint64_t)}, sizeof(uint64_t)));
    std::vector<uint64_t> sizes(size());
    std::memcpy(sizes.data(), pinned_, sizes.size() * sizeof(uint64_t));

    // NCCL takes equal parts, so the shorter ones are padded.
    std::vector<std::string> received(size());
    const uint64_t most = std::ranges::max(sizes);
    for (uint64_t done = 0; done < most; done += terms_.piece_bytes) {
      const size_t bytes = std::min(terms_.piece_bytes, most - done);
      ELIGO_RETURN_IF_ERROR(GatherPiece(mine.substr(std::min(done, my_size), bytes), bytes));
      for (int i = 0; i < size(); ++i) {
        received[i].append(pinned() + i * bytes, std::min(bytes, sizes[i] - received[i].size()));
      }
    }
    return received;
  }

 private:
  char* pinned() const { return static_cast<char*>(pinned_); }

  // Leaves `bytes` of each rank in pinned memory, by rank.
  absl::Status GatherPiece(std::string_view mine, size_t bytes) {
    constexpr std::string_view kWhat = "the exchange of gradients";
    const Clock::time_point start = Clock::now();
    char* const own_place = static_cast<char*>(on_device_) + rank() * bytes;
    std::ranges::copy(mine, pinned());
    ELIGO_RETURN_IF_ERROR(Check(cudaSetDevice(device_)));
    ELIGO_RETURN_IF_ERROR(
        Check(cudaMemcpyAsync(own_place, pinned_, bytes, cudaMemcpyHostToDevice, stream_)));
    ELIGO_RETURN_IF_ERROR(
        Check(ncclAllGather(own_place, on_device_, bytes, ncclUint8, communicator_, stream_)));
    // While the call is in progress it is not yet on the stream, and the copy would overtake it.
    ELIGO_RETURN_IF_ERROR(Await(kWhat, start));
    ELIGO_RETURN_IF_ERROR(Check(
        cudaMemcpyAsync(pinned_, on_device_, size() * bytes, cudaMemcpyDeviceToHost, stream_)));
    return Await(kWhat, start);
  }

  // Whether neither NCCL nor the stream has anything left to do.
  absl::StatusOr<bool> IsIdle() const {
    ncclResult_t state = ncclSuccess;
    ELIGO_RETURN_IF_ERROR(Check(ncclCommGetAsyncError(communicator_, &state)));
    ELIGO_RETURN_IF_ERROR(Check(state));
    if (state == ncclInProgress) return false;
    const cudaError_t progress = cudaStreamQuery(stream_);
    if (progress == cudaErrorNotReady) {
      cudaGetLastError();
      return false;
    }
    ELIGO_RETURN_IF_ERROR(Check(progress));
    return true;
  }

  absl::Status Await(std::string_view what, Clock::time_point start) {
    while (true) {
      absl::StatusOr<bool> idle = IsIdle();
      if (idle.value_or(false)) return absl::OkStatus();
      const Clock::duration waited = Clock::now() - start;
      if (idle.ok() && waited > terms_.timeout) {
        idle = absl::CancelledError(
            absl::StrCat("it did not end within ", terms_.timeout.count(), " seconds"));
      }
      if (*terms_.abandon) idle = absl::CancelledError("the group was dissolved");
      if (!idle.ok()) {
        Abort();
        return Annotate(idle.status(), what);
      }
      waited < kSpin ? std::this_thread::yield() : std::this_thread::sleep_for(kNap);
    }
  }

  // Unlike ncclCommDestroy, this waits for no other rank.
  void Abort() {
    if (communicator_ != nullptr) ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  const int device_;
  const GroupTerms terms_;
  cudaStream_t stream_ = nullptr;
  void* on_device_ = nullptr;
  void* pinned_ = nullptr;
  ncclComm_t communicator_ = nullptr;
};

class Nccl final : public Collective {
 public:
  explicit Nccl(int device) : device_(device) {}

  absl::StatusOr<std::string> NewGroupId() override {
    if (unformed_ >= kMostUnformedGroups) {
      return absl::CancelledError(
          absl::StrCat(kMostUnformedGroups,
                       " groups that it was to lead never formed, and NCCL keeps a thread and a "
                       "port for each; mend the workers' network, and restart it"));
    }
    ncclUniqueId id;
    ELIGO_RETURN_IF_ERROR(Check(cudaSetDevice(device_)));
    ELIGO_RETURN_IF_ERROR(Check(ncclGetUniqueId(&id)));
    ++unformed_;
    return std::string(id.internal, sizeof(id));
  }

  absl::StatusOr<std::unique_ptr<Group>> Join(const GroupTerms& terms) override {
    auto group = std::make_unique<NcclGroup>(device_, terms);
    ELIGO_RETURN_IF_ERROR(group->Join());
    if (group->rank() == 0) --unformed_;
    return group;
  }

 private:
  const int device_;
  std::atomic<int> unformed_ = 0;
};

}  // namespace

std::unique_ptr<Collective> MakeNccl(int device) { return std::make_unique<Nccl>(device); }

}  // namespace eligo
