# A project of its own: a plugin needs eligo's header, and nothing else of eligo.
cmake_minimum_required(VERSION 3.16)
project(catch LANGUAGES CXX)

set(ELIGO_INCLUDE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/../../include CACHE PATH "Holds eligo/plugin.h")

add_library(catch MODULE catch.cc)
target_compile_features(catch PRIVATE cxx_std_17)
target_include_directories(catch PRIVATE ${ELIGO_INCLUDE_DIR})
set_target_properties(catch PROPERTIES CXX_VISIBILITY_PRESET hidden)
