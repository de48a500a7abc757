#include "runtime/base/dtype.h"
