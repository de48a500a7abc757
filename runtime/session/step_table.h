// The steps that a session knows of its model, and the kernels of those that it has used.
#pragma once

#include <deque>
#include <list>
#include <mutex>

#include "runtime/session/model_source.h"
#include "runtime/session/variant.h"

namespace autotune {

// Any threads may use one at once. A call that a known step fits never waits for the command.
class StepTable {
 public:
  StepTable(const ModelSource& source, int threads);

  // A control step, or else an op with the call that it takes.
  struct Choice {
    const ControlStep* control = nullptr;
    const Variant* variant = nullptr;
    std::shared_ptr<const Kernel> kernel;
    Variant::Call call;
  };
  // Has the command make a step if none fits.
  Choice choose(const std::string& scope, const Values& values, const Array& random_state);

  // Those that are open.
  std::vector<std::shared_ptr<const Kernel>> kernels();

 private:
  struct Step {
    std::string text;  // of its record
    ControlStep control;
    std::optional<Variant> variant;
    std::mutex mutex;  // for what follows
    std::shared_ptr<const Kernel> kernel;
    bool is_last_resort = false;  // for a session that cannot compile
  };

  Step& add(StepRecord record);
  void add_recorded();
  std::optional<Choice> find(const std::string& situation, const Values& values, const Array& random_state,
                             bool takes_any);
  std::optional<Choice> try_step(Step& step, const Values& values, const Array& random_state, bool takes_any);
  Choice make_and_choose(const std::string& scope, const Values& values, const Array& random_state);
  void note_opened(Step& step);

  const ModelSource& source_;
  int threads_;
  bool is_bundle_;
  std::mutex making_;
  std::mutex mutex_;  // for what follows
  std::list<Step> steps_;
  std::map<std::string, std::vector<Step*>> by_situation_;  // the preferred first
  std::deque<Step*> opened_;
};

}  // namespace autotune
