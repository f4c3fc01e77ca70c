#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace eligo {

class Sha256 {
 public:
  Sha256();
  Sha256& Add(std::string_view bytes);
  // In lower-case hexadecimal. Nothing may be added afterwards.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Whether the text has the form that Finish gives.
bool IsSha256(std::string_view text);

}  // namespace eligo
