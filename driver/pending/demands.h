// The demands of a store and of profiles, and the ops that they name.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "driver/op/op.h"
#include "driver/pending/pending.h"
#include "runtime/store/demand.h"

namespace autotune::driver {

class Demands {
 public:
  // Throws BadInput if a profile is missing or damaged.
  Demands(const Store& store, const PendingSources& sources);

  const std::vector<Demand>& most_called_first() const { return demands_; }

  // From the store's manifests, or else from a copy, or else from `find_op`. Throws WorkFailed, which says
  // why there is none.
  std::shared_ptr<const Workload> op(const std::string& op_id);

 private:
  std::unique_ptr<Workload> restore(const std::string& op_id) const;

  const Store& store_;
  const PendingSources& sources_;
  std::vector<Demand> demands_;
  std::set<std::string> copy_folders_;
  std::map<std::string, std::shared_ptr<const Workload>> ops_;
};

// Takes them off the store's list, as far as it can be written.
void forget_demands(const Store& store, const std::vector<std::string>& keys);

OpCopy copy_of(const Workload& op);

}  // namespace autotune::driver
