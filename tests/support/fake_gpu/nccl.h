// What eligo calls of NCCL's C interface, over loopback sockets. Only tests are built with it.
//
// It keeps to what NCCL documents of non-blocking communicators, and takes the freedoms that this
// leaves: every call is in progress for a while, and only then on its stream; and a call whose peer
// is gone hangs until it is aborted.
#pragma once

#include <cuda_runtime_api.h>

extern "C" {

enum ncclResult_t {
  ncclSuccess = 0,
  ncclSystemError = 2,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
};
enum ncclDataType_t { ncclUint8 = 1 };
using ncclComm_t = struct FakeCommunicator*;
struct ncclUniqueId {
  char internal[128];
};
struct ncclConfig_t {
  int blocking;
};
#define NCCL_CONFIG_INITIALIZER {1}

const char* ncclGetErrorString(ncclResult_t result);
const char* ncclGetLastError(ncclComm_t communicator);

// Rank 0 must be in the process that calls this. It starts a thread and a listener, which end once
// every rank has joined. Aborting does not end them.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config);
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state);
ncclResult_t ncclCommAbort(ncclComm_t communicator);

// It works in place: `from` is this rank's part of `to`.
ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream);
}
