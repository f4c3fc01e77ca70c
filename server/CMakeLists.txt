# The state machines and their files, with neither gRPC nor SQLite.
eligo_library(eligo_coordinator
  access/users.cc
  coordinator/coordinator.cc coordinator/host.cc coordinator/journal.cc
  queue/claim.cc queue/membership.cc queue/room.cc queue/scheduler.cc
  store/checkpoint_file.cc store/curve_files.cc store/job_log.cc store/local_run.cc
  store/replay_files.cc store/run_folder.cc
  training/generation.cc training/lease.cc training/pace.cc training/preparation.cc
  training/rounds.cc training/session.cc training/training.cc)
target_link_libraries(eligo_coordinator PUBLIC eligo_learning absl::time PRIVATE eligo_report absl::crc32c)

eligo_proto_library(eligo_health_proto rpc FILES health)
target_link_libraries(eligo_health_proto PUBLIC protobuf::libprotobuf)

eligo_library(eligo_server
  server.cc
  api/download.cc api/job_api.cc api/list.cc api/watch.cc
  metrics/job_metrics.cc metrics/rpc_metrics.cc
  rpc/gate.cc rpc/job_service.cc rpc/local_peer.cc rpc/worker_service.cc
  store/database.cc store/disk_reserve.cc store/state_folder.cc)
target_link_libraries(eligo_server PUBLIC eligo_channel eligo_coordinator eligo_metrics PRIVATE OpenSSL::Crypto SQLiteCpp
                                                                                  gRPC::grpc++_reflection)
target_link_libraries(eligo_server PRIVATE eligo_build_id eligo_health_proto eligo_report)
