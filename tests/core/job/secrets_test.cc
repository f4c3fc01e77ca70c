#include "core/job/secrets.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

std::vector<std::string> SecretsOf(std::string_view options) {
  v1::JobSpec job = JobWith("", {absl::StrCat("env.options=", options)});
  std::vector<std::string> paths;
  for (const Secret& secret : LeaveOutSecrets(job)) {
    EXPECT_THAT(FormatJob(job), Not(HasSubstr(secret.value)));
    paths.push_back(secret.path.substr(std::string_view("env.options.").size()));
  }
  return paths;
}

TEST(Secrets, AreKnownByAWordOfTheirName) {
  for (const std::string name : {"api_key", "OPENAI_API_KEY", "apiKey", "x-api-key", "token",
                                 "hf_token", "dbPassword", "client_secret", "token2"}) {
    EXPECT_THAT(SecretsOf(absl::StrCat("{", name, ": hunter2}")), ElementsAre(name));
  }
  EXPECT_THAT(SecretsOf("{password: 987654}"), ElementsAre("password"));
}

TEST(Secrets, AreFoundAtAnyDepthAndInAddresses) {
  EXPECT_THAT(SecretsOf("{a: [{headers: {Authorization: hunter2}}], credentials: [joe, hunter3], "
                        "db: 'postgres://joe:hunter4@host/db'}"),
              ElementsAre("a.0.headers.Authorization", "credentials.0", "credentials.1", "db"));
}

TEST(Secrets, AreNotOrdinaryOptions) {
  EXPECT_THAT(SecretsOf("{max_tokens: many, token_budget: 5, secret_door: true, key: gold, "
                        "tokenizer: bpe, author: joe, url: 'http://joe@host:80/a:b@c', token: ''}"),
              IsEmpty());
}

}  // namespace
}  // namespace eligo
