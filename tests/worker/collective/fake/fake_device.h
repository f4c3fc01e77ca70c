// What the fake NCCL needs of the fake CUDA runtime.
#pragma once

#include <atomic>
#include <cstddef>

#include "core/base/thread_pool.h"

// Runs what it is given in order, on a thread of its own.
struct FakeStream {
  void Enqueue(eligo::Lane::Task task) {
    ++pending;
    thread.Post([this, task = std::move(task)]() mutable {
      task();
      --pending;
    });
  }

  std::atomic<int> pending = 0;
  eligo::ThreadLane thread{};
};

// Whether cudaMalloc gave this address, with room for so many bytes.
bool IsOnFakeDevice(const void* memory, size_t bytes);
