// search.db: every trial of every search in a store.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tuner/space/trial.h"

namespace autotune::tuner {

namespace sqlite {
class Database;
}
class RowReader;

// One call of search().
struct Run {
  std::string uid;  // the same in every log that it is merged into
  Subject subject;
  std::string strategy;
  std::uint64_t seed = 0;
  double unix_time = 0;
  double seconds = 0;
  bool finished = false;  // false if it was interrupted, killed or found nothing correct
  TimeSpent spent;
};

// Processes may share the file; threads each need a Log of their own. Failures throw Unavailable. Every row
// is checked as it is read, and a row that is missing is noticed.
class Log {
 public:
  enum class Access { Read, Write, Inspect };

  // Write creates the file or upgrades its schema; a damaged one is set aside, and its sound rows kept. Read
  // changes nothing unless asked to erase, and takes a missing file for an empty log. Inspect is for
  // another's file: it does not even roll back a killed writer's work. All refuse a newer schema.
  explicit Log(const std::string& path, Access access = Access::Write);
  // Reads a copy of a file's bytes.
  struct Image {
    std::string_view bytes;
    std::string name;
  };
  explicit Log(const Image& image);
  ~Log();

  // Where a damaged file was moved, for the caller to tell the user.
  const std::optional<std::string>& set_aside() const { return set_aside_; }

  std::vector<Subject> subjects() const;                    // oldest first
  std::vector<Trial> trials(const std::string& key) const;  // in the order that they ran
  std::vector<Run> runs(const std::string& key) const;

  struct Footprint {
    std::string key;
    std::string name;
    std::int64_t trials = 0;
    std::int64_t bytes = 0;  // roughly
    double unix_time = 0;    // when its last run ended
  };
  std::vector<Footprint> footprints() const;  // one for each subject

  // Reads the whole file, to find any damage now.
  void check() const;

  // Adds or updates the run and the trials. A trial that names no run belongs to this one.
  void record(const Run& run, std::span<const Trial* const> trials);
  struct Addition {
    Run run;
    std::vector<const Trial*> trials;
  };
  void record_all(std::span<const Addition> additions);  // waits for the disk once
  // Adds the trials that this log lacks, and returns their count. With an `op_id`, only that op's. Throws
  // BadInput if `other` is damaged, once it has added what is sound.
  int merge(const Log& other, const std::string& op_id = "");
  // These two also work with no free room, but then a crash in them may cost the log.
  void erase(const std::string& key) { erase_all({&key, 1}); }
  void erase_all(std::span<const std::string> keys);
  void compact();  // gives the room of erased trials back to the disk

 private:
  // Runs the work, and for a writer once more on a new file if the old one turns out to be damaged.
  template <typename Work>
  auto surviving_damage(const Work& work) const;
  void keep_sound_rows() const;
  RowReader& reader() const;

  Access access_;
  mutable std::optional<std::string> set_aside_;
  mutable std::unique_ptr<sqlite::Database> database_;
  mutable std::unique_ptr<RowReader> reader_;  // kept, since preparing a query takes longer than running it
};

}  // namespace autotune::tuner
