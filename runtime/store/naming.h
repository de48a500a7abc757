// How an op came by its name, which decides whose place it may take under that name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace autotune {

std::int64_t microseconds_since_1970();

struct Naming {
  enum class Force {
    Weak,   // a copy that nobody named, as a pending op is: it gets only a name that is free
    Usual,  // it takes the name from earlier ops of its file
    Sole,   // the user gave the name outright: it takes it from every earlier op
  };

  Force force = Force::Usual;
  std::int64_t time = microseconds_since_1970();  // when the op was read

  // These are empty for an op from no file. No folder's name is ever written.
  std::string file;                      // without its folder
  std::string file_id;                   // a hash of `path`
  std::string id_from_store;             // of the way from the store to the file, for when both have moved
  std::vector<std::string> file_labels;  // the hashes of the forms of the file's name that it answers to
  std::string path;                      // absolute, and only in the process that read the file
};

// A pipe, or "-", is no file.
Naming naming_of_file(const std::string& path, bool answers_to_file_name);

// One JSON object. Reading throws WorkFailed if it is damaged.
std::string write_naming(const Naming& naming);
Naming read_naming(std::string_view text);

}  // namespace autotune
