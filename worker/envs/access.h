#pragma once

#include <string>
#include <vector>

namespace eligo {

// What the person who runs this process lets environments do. A job or a policy file has no say.
struct EnvAccess {
  // Globs over KIND:ID, such as "gymnasium:Lunar*". Built-in tasks need none. A job that brings its
  // code is code:SHA256:KIND:ID, and only globs that start with "code:" apply to it.
  std::vector<std::string> allowed;
  std::vector<std::string> plugin_dirs;
  // Where Python looks for modules last: the job file's folder, if there is one.
  std::string module_dir;
  // Unless empty, the file that gets a video of a batch's first episode.
  std::string video;
  // Python processes may be forks of one that has imported the environment.
  bool fork = false;
};

}  // namespace eligo
