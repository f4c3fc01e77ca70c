// The fake CUDA runtime's own side, for the fake NCCL and for tests.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "core/base/thread_pool.h"

struct FakeGraph {
  std::vector<std::function<void()>> kernels;
};

struct FakeEvent {
  std::shared_ptr<std::atomic<bool>> reached;  // By the stream that last recorded it.
};

// Runs what it is given in order, on a thread of its own.
struct FakeStream {
  void Enqueue(eligo::Lane::Task task) {
    ++pending;
    thread.Post([this, task = std::move(task)]() mutable {
      task();
      --pending;
    });
  }

  std::unique_ptr<FakeGraph> capture;  // Null unless one is under way.
  bool invalidated = false;
  std::atomic<int> pending = 0;
  eligo::ThreadLane thread{};
};

struct FakeDevice {
  std::atomic<bool> has_memory = true;  // For cudaMalloc.
  std::atomic<bool> has_room_for_graphs = true;
  std::atomic<bool> dead = false;  // A kernel sets this to touch an illegal address.
  std::atomic<int> graphs = 0;     // That have not been destroyed, executable or not.

  // What the host has done so far.
  std::atomic<int> waits = 0;
  std::atomic<int> launches = 0;  // Of kernels and copies, each by itself.
  std::atomic<int> replays = 0;   // Of graphs.
};
inline FakeDevice fake_device;

// As ForEach launches a kernel: it then throws the thread's last error, if there is one.
void LaunchFakeKernel(void* stream, std::function<void()> kernel);

// Whether cudaMalloc gave this address, with room for so many bytes.
bool IsOnFakeDevice(const void* memory, size_t bytes);
