// The ranks form a star around rank 0.
#include <nccl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <span>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/time/clock.h"
#include "tests/support/fake_gpu/fake_device.h"

// NOLINTBEGIN: the flags' macros.
ABSL_FLAG(int, nccl_die_at, 0, "Die in this process's gathering of that number");
ABSL_FLAG(int, nccl_hang_at, 0, "Hang in it, until it is aborted");
ABSL_FLAG(int, nccl_hang_every, 0, "Hang in every so many");
ABSL_FLAG(absl::Duration, nccl_late, absl::ZeroDuration(), "Join each group this much later");
ABSL_FLAG(bool, nccl_notices, false, "Report a peer that is gone, as NCCL may");
// NOLINTEND

namespace {

struct Address {
  sockaddr_in where{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int listener = -1;  // These two are in the process that made it.
  std::atomic<bool>* joined = nullptr;
  pid_t process = getpid();

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&where); }
};

}  // namespace

// Whatever waits in here returns false once it is aborted, and not before.
struct FakeCommunicator {
  bool Ready(int socket, int16_t event) const {
    for (pollfd watched{socket, event}; !aborted;) {
      if (poll(&watched, 1, 1) > 0) return true;
    }
    return false;
  }

  bool Hang() const { return Ready(-1, 0); }

  bool Transfer(int peer, std::span<char> bytes, bool out) {
    while (!bytes.empty() && Ready(peer, out ? POLLOUT : POLLIN)) {
      const ssize_t count =
          out ? send(peer, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT)
              : recv(peer, bytes.data(), bytes.size(), 0);
      if (count <= 0) {
        if (absl::GetFlag(FLAGS_nccl_notices)) state = ncclRemoteError;
        return Hang();
      }
      bytes = bytes.subspan(count);
    }
    return bytes.empty();
  }

  bool Connect(Address address) {
    for (const absl::Time start = absl::Now();
         absl::Now() - start < absl::GetFlag(FLAGS_nccl_late);) {
      if (aborted) return false;
      absl::SleepFor(absl::Milliseconds(1));
    }
    if (rank > 0) {
      peers = {socket(AF_INET, SOCK_STREAM, 0)};
      if (connect(peers[0], address.get(), sizeof(address.where)) != 0) return Hang();
      char who = static_cast<char>(rank);
      if (!Transfer(peers[0], {&who, 1}, /*out=*/true)) return false;
    } else {
      peers.assign(ranks - 1, -1);
    }
    for (int joined = 1; rank == 0 && joined < ranks; ++joined) {
      if (!Ready(address.listener, POLLIN)) return false;
      const int peer = accept(address.listener, nullptr, nullptr);
      char who = 0;
      if (!Transfer(peer, {&who, 1}, /*out=*/false)) return false;
      peers.at(who - 1) = peer;
    }
    if (rank == 0) *address.joined = true;
    char go = 1;
    for (const int peer : peers) {
      const int on = 1;
      setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
      if (!Transfer(peer, {&go, 1}, rank == 0)) return false;
    }
    return true;
  }

  // Puts the work on the stream, a little later.
  ncclResult_t Launch(const void* from, std::span<char> to, cudaStream_t stream,
                      eligo::Lane::Task work) {
    if (state != ncclSuccess) return ncclInvalidUsage;
    if (from != &to[to.size() / ranks * rank] || !IsOnFakeDevice(to.data(), to.size()))
      return ncclInvalidArgument;
    state = ncclInProgress;
    ++running;
    thread.Post([this, stream, work = std::move(work)]() mutable {
      absl::SleepFor(absl::Microseconds(50));
      stream->Enqueue([this, work = std::move(work)]() mutable {
        work();
        --running;
      });
      ncclResult_t launching = ncclInProgress;
      state.compare_exchange_strong(launching, ncclSuccess);
    });
    return ncclInProgress;
  }

  int rank = 0;
  int ranks = 1;
  std::vector<int> peers;
  std::atomic<ncclResult_t> state = ncclInProgress;
  std::atomic<bool> aborted = false;
  std::atomic<int> running = 0;
  eligo::ThreadLane thread{};
};

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "a remote process exited" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  Address address{.listener = socket(AF_INET, SOCK_STREAM, 0)};
  socklen_t size = sizeof(address.where);
  if (bind(address.listener, address.get(), size) != 0 ||
      listen(address.listener, SOMAXCONN) != 0 ||
      getsockname(address.listener, address.get(), &size) != 0) {
    return ncclSystemError;
  }
  auto joined = std::make_unique<std::atomic<bool>>(false);
  address.joined = joined.get();
  std::thread([listener = address.listener, joined = std::move(joined)] {
    while (!*joined) absl::SleepFor(absl::Milliseconds(20));
    close(listener);
  }).detach();
  *id = {};
  std::memcpy(id->internal, &address, sizeof(address));
  return ncclSuccess;
}

// NOLINTNEXTLINE(readability-non-const-parameter): NCCL's signature.
ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  Address address;
  std::memcpy(static_cast<void*>(&address), id.internal, sizeof(address));
  if (config->blocking != 0 || (rank == 0 && address.process != getpid())) return ncclInvalidUsage;
  FakeCommunicator* made = *communicator = new FakeCommunicator{.rank = rank, .ranks = ranks};
  ++made->running;
  made->thread.Post([=] {
    if (made->Connect(address)) made->state = ncclSuccess;
    --made->running;
  });
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  *state = communicator->state;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  if (communicator->running > 0) std::cerr << "NCCL was aborted in a call\n";
  communicator->aborted = true;
  while (communicator->running > 0) absl::SleepFor(absl::Milliseconds(1));
  for (const int peer : communicator->peers) close(peer);
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t /*type*/,
                           ncclComm_t communicator, cudaStream_t stream) {
  static std::atomic<int> calls = 0;
  const std::span all(static_cast<char*>(to), count * communicator->ranks);
  return communicator->Launch(from, all, stream, [=, number = ++calls] {
    const int every = absl::GetFlag(FLAGS_nccl_hang_every);
    if (number == absl::GetFlag(FLAGS_nccl_die_at)) std::raise(SIGKILL);
    if (number == absl::GetFlag(FLAGS_nccl_hang_at) || (every > 0 && number % every == 0)) {
      communicator->Hang();
      return;
    }
    const bool root = communicator->rank == 0;
    for (int rank = root ? 1 : communicator->rank; const int peer : communicator->peers) {
      if (!communicator->Transfer(peer, all.subspan(count * rank++, count), /*out=*/!root)) return;
    }
    for (const int peer : communicator->peers) {
      if (!communicator->Transfer(peer, all, /*out=*/root)) return;
    }
  });
}
