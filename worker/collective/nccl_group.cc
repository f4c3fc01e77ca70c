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
    ELIGO_RETURN_IF_ERROR(Check(cudaMalloc(&on_device_, terms_.max_bytes)));
    ELIGO_RETURN_IF_ERROR(Check(cudaMallocHost(&pinned_, terms_.max_bytes)));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const Clock::time_point start = Clock::now();
    ELIGO_RETURN_IF_ERROR(
        Check(ncclCommInitRankConfig(&communicator_, terms_.ranks, id, terms_.rank, &config)));
    return Await("joining", start);
  }

  bool leads() const override { return terms_.rank == 0; }

  absl::Status Broadcast(std::span<Buffer> buffers) override {
    size_t bytes = 0;
    for (const Buffer& buffer : buffers) {
      if (leads()) std::ranges::copy(buffer.bytes(), pinned() + bytes);
      bytes += buffer.size();
    }
    ELIGO_RETURN_IF_ERROR(Exchange("the broadcast", leads() ? bytes : 0, leads() ? 0 : bytes, [&] {
      return ncclBroadcast(on_device_, on_device_, bytes, ncclUint8, 0, communicator_, stream_);
    }));
    if (leads()) return absl::OkStatus();
    for (const char* next = pinned(); Buffer& buffer : buffers) {
      std::copy_n(std::exchange(next, next + buffer.size()), buffer.size(),
                  buffer.Mutable<char>().data());
    }
    return absl::OkStatus();
  }

  absl::Status Reduce(TensorList& list) override {
    const size_t bytes = list.buffer().size();
    const bool wide = list.manifest().type() == DataType::kFloat64;
    std::ranges::copy(list.buffer().bytes(), pinned());
    ELIGO_RETURN_IF_ERROR(Exchange("the reduction", bytes, leads() ? bytes : 0, [&] {
      return ncclReduce(on_device_, on_device_, list.manifest().total_size(),
                        wide ? ncclFloat64 : ncclFloat32, ncclSum, 0, communicator_, stream_);
    }));
    if (leads()) std::copy_n(pinned(), bytes, list.MutableValues<char>().data());
    return absl::OkStatus();
  }

 private:
  char* pinned() const { return static_cast<char*>(pinned_); }

  template <typename Call>
  absl::Status Exchange(std::string_view what, size_t bytes_up, size_t bytes_down, Call call) {
    const Clock::time_point start = Clock::now();
    ELIGO_RETURN_IF_ERROR(Check(cudaSetDevice(device_)));
    ELIGO_RETURN_IF_ERROR(
        Check(cudaMemcpyAsync(on_device_, pinned_, bytes_up, cudaMemcpyHostToDevice, stream_)));
    ELIGO_RETURN_IF_ERROR(Check(call()));
    // While the call is in progress it is not yet on the stream, and the copy would overtake it.
    ELIGO_RETURN_IF_ERROR(Await(what, start));
    ELIGO_RETURN_IF_ERROR(
        Check(cudaMemcpyAsync(pinned_, on_device_, bytes_down, cudaMemcpyDeviceToHost, stream_)));
    return Await(what, start);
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
    if (group->leads()) --unformed_;
    return group;
  }

 private:
  const int device_;
  std::atomic<int> unformed_ = 0;
};

}  // namespace

std::unique_ptr<Collective> MakeNccl(int device) { return std::make_unique<Nccl>(device); }

}  // namespace eligo
