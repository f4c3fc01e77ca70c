// Lets protoc's files be compiled as one. Each has statics of these names, and CMake gives
// each its own ELIGO_FILE.
#pragma once

#include <google/protobuf/generated_message_reflection.h>  // It has members of those names.

#define ELIGO_PASTE_TOKENS(a, b) a##b
#define ELIGO_PASTE(a, b) ELIGO_PASTE_TOKENS(a, b)
#define schemas ELIGO_PASTE(schemas_, ELIGO_FILE)
#define _static_init2_ ELIGO_PASTE(static_init_, ELIGO_FILE)
#define file_default_instances ELIGO_PASTE(file_default_instances_, ELIGO_FILE)
