# What `cmake --install` gives (docs/install.md). The component `runtime` is what runs, and `development`
# what other programs are built with. All that is installed stays supported, so each header is named.

include(CMakePackageConfigHelpers)

# Libraries are looked for where the build found them, and in the prefix. The program finds the torch
# module by its own path, so the folders' names are fixed.
set_target_properties(eligo PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
set(runtime eligo)
if(ELIGO_TORCH)
  set_target_properties(eligo_torch PROPERTIES INSTALL_RPATH "$ORIGIN/..")
  list(APPEND runtime eligo_torch)
endif()
# Otherwise CMake pads the built files' search path with empty entries, which mean the working directory.
set_target_properties(${runtime} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${runtime} COMPONENT runtime RUNTIME DESTINATION bin LIBRARY DESTINATION lib/eligo)
install(DIRECTORY examples DESTINATION share/eligo COMPONENT runtime)

# The client in one archive, so that eligo's inner libraries have no public names.
set(parts channel client core grpc job proto report service_proto tensor)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:eligo_\\0>")
add_library(eligo_installed_client STATIC ${parts})
set_target_properties(eligo_installed_client PROPERTIES EXPORT_NAME client OUTPUT_NAME eligo_client)
target_compile_features(eligo_installed_client INTERFACE cxx_std_20)
target_link_libraries(eligo_installed_client
  PUBLIC absl::statusor absl::time protobuf::libprotobuf
  PRIVATE gRPC::grpc++ OpenSSL::Crypto yaml-cpp::yaml-cpp ZLIB::ZLIB)
add_dependencies(eligo eligo_installed_client)

add_library(eligo_installed_plugin INTERFACE)
set_target_properties(eligo_installed_plugin PROPERTIES EXPORT_NAME plugin)

foreach(name IN ITEMS client plugin)
  install(TARGETS eligo_installed_${name} EXPORT ${name} COMPONENT development
          ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
  install(EXPORT ${name} NAMESPACE eligo:: DESTINATION lib/cmake/eligo COMPONENT development)
endforeach()

install(FILES include/eligo/client.h include/eligo/endpoint.h include/eligo/plugin.h
        DESTINATION include/eligo COMPONENT development)
foreach(name IN ITEMS job model rule status)
  install(FILES ${PROJECT_BINARY_DIR}/proto/eligo/v1/${name}.pb.h DESTINATION include/eligo/v1
          COMPONENT development)
endforeach()

write_basic_package_version_file(eligo-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/eligo-config.cmake.in eligo-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/eligo-config.cmake ${PROJECT_BINARY_DIR}/eligo-config-version.cmake
        DESTINATION lib/cmake/eligo COMPONENT development)
