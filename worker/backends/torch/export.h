#pragma once

// For a constant that LoadFromTorch is to find. See module.h.
#define ELIGO_EXPORT extern "C" __attribute__((visibility("default")))
