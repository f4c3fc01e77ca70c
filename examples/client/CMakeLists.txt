# A project of its own, which uses an installed eligo (docs/install.md).
cmake_minimum_required(VERSION 3.16)
project(submit LANGUAGES CXX)

if(NOT TARGET eligo::client)
  find_package(eligo REQUIRED COMPONENTS client)
endif()

add_executable(submit submit.cc)
target_link_libraries(submit PRIVATE eligo::client)
