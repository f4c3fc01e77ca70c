// Matchers and assertions for absl::Status and absl::StatusOr.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/base/status_macros.h"

namespace eligo {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// An error whose message holds the text.
MATCHER_P(FailsWith, text, absl::StrCat("fails with \"", text, "\"")) {
  *result_listener << "whose status is " << StatusOf(arg);
  return !StatusOf(arg).ok() && StatusOf(arg).message().find(text) != std::string_view::npos;
}

}  // namespace eligo

#define ASSERT_OK(...) ASSERT_EQ(::eligo::StatusOf(__VA_ARGS__), absl::OkStatus())
#define EXPECT_OK(...) EXPECT_EQ(::eligo::StatusOf(__VA_ARGS__), absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define ASSERT_OK_AND_ASSIGN(target, ...)                   \
  auto ELIGO_JOIN(eligo_result_, __LINE__) = (__VA_ARGS__); \
  ASSERT_OK(ELIGO_JOIN(eligo_result_, __LINE__));           \
  target = *std::move(ELIGO_JOIN(eligo_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
