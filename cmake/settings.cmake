# How every target is compiled, and where it goes.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/eligo)

include_directories(${PROJECT_SOURCE_DIR})
# -fPIC for programs too, since they share precompiled headers with the libraries.
set(flags -fPIC -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

# The compiler never fuses a multiply with an add on its own, so plain C++ gives the same bits on every
# instruction set. Kernels that want the fused form ask for it.
list(APPEND flags -ffp-contract=off -fno-math-errno)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")

# Each shared library that is named but unused costs start-up time.
add_link_options(LINKER:--as-needed)

if(ELIGO_SANITIZE)
  add_compile_options(-fsanitize=${ELIGO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ELIGO_SANITIZE})
  # With these, GCC takes no function's address for a constant, which Abseil's tables need. A null
  # pointer that is used still faults.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-sanitize=null$<COMMA>nonnull-attribute$<COMMA>returns-nonnull-attribute>)
  # The prebuilt libraries are not instrumented; without this, Abseil's tables change their layout.
  add_compile_definitions(NDEBUG_SANITIZER)
endif()
