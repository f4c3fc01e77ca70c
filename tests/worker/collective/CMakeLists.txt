# The production NCCL code, on a library of the same interface that needs no GPU. It is never installed.
eligo_library(eligo_fake_nccl
  fake/fake_device.cc fake/fake_nccl.cc ${PROJECT_SOURCE_DIR}/worker/collective/nccl_group.cc)
target_include_directories(eligo_fake_nccl SYSTEM BEFORE PRIVATE fake)
target_link_libraries(eligo_fake_nccl PUBLIC eligo_core PRIVATE absl::flags absl::time)
