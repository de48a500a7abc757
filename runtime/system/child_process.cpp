#include "runtime/system/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/base/error.h"

namespace autotune {

MemoryFile::MemoryFile(std::string_view contents) {
  constexpr int kLeastDescriptor = 4;  // above those that a child is given
  const int made = memfd_create("autotune", MFD_CLOEXEC);
  descriptor_ = made < 0 ? -1 : fcntl(made, F_DUPFD_CLOEXEC, kLeastDescriptor);
  bool is_good = descriptor_ >= 0;
  for (std::size_t done = 0; is_good && done < contents.size();) {
    const ssize_t count =
        pwrite(descriptor_, contents.data() + done, contents.size() - done, static_cast<off_t>(done));
    is_good = count > 0;
    done += count;
  }
  const int error = errno;
  close(made);
  if (is_good) return;
  close(descriptor_);
  fail(ErrorKind::Unavailable, "cannot make a file in memory: {}", std::generic_category().message(error));
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::contents() const {
  std::string text(std::max<off_t>(lseek(descriptor_, 0, SEEK_END), 0), '\0');
  if (pread(descriptor_, text.data(), text.size(), 0) != std::ssize(text))
    fail(ErrorKind::Unavailable, "cannot read a file in memory");
  return text;
}

ChildResult run_child(std::vector<std::string> words, std::string_view input, const MemoryFile* attachment) {
  const MemoryFile given(input), output, errors;
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int place = 0; const MemoryFile* file : {&given, &output, &errors, attachment}) {
    if (file != nullptr) posix_spawn_file_actions_adddup2(&actions, file->descriptor(), place++);
  }
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT)  // the only child is our own command
    fail(ErrorKind::Unavailable, "cannot start {}, which is not installed: pip install autotune-kernels",
         words[0]);
  if (error != 0)
    fail(ErrorKind::Unavailable, "cannot start {}: {}", words[0], std::generic_category().message(error));

  int status = 0;
  pid_t ended = -1;
  do {
    ended = waitpid(child, &status, 0);
  } while (ended < 0 && errno == EINTR);
  return {ended == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1, output.contents(),
          errors.contents()};
}

}  // namespace autotune
