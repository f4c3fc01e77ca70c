// Preloaded before the real CUDA runtime, it notes what eligo and LibTorch ask of that. Each call
// appends a letter to the file that CUDA_CALLS names: `w` for one that waits for the GPU, and `r`
// for the replay of a graph.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace {

// The torch module has loaded it, where RTLD_NEXT does not look.
void* Runtime() {
  const char* path = nullptr;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* found) {
        if (std::string_view(library->dlpi_name).find("/libcudart.so") == std::string_view::npos) {
          return 0;
        }
        *static_cast<const char**>(found) = library->dlpi_name;
        return 1;
      },
      static_cast<void*>(&path));
  return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

template <typename... Arguments>
int Note(char letter, const char* name, Arguments... arguments) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets a variable.
  static const char* const path = std::getenv("CUDA_CALLS");
  static const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  static void* const runtime = Runtime();
  if (write(file, &letter, 1) != 1) std::abort();
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(runtime, name))(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
#pragma GCC visibility push(default)
extern "C" {
int cudaDeviceSynchronize() { return Note('w', __func__); }
int cudaStreamSynchronize(void* stream) { return Note('w', __func__, stream); }
int cudaEventSynchronize(void* event) { return Note('w', __func__, event); }
int cudaFree(void* memory) { return Note('w', __func__, memory); }
int cudaMemcpy(void* to, const void* from, size_t bytes, int kind) {
  return Note('w', __func__, to, from, bytes, kind);
}
int cudaGraphLaunch(void* graph, void* stream) { return Note('r', __func__, graph, stream); }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
