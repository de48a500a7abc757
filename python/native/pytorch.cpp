#include "pytorch.h"

#include <string_view>

#include "runtime/base/error.h"

namespace autotune::python {
namespace {

// Looked up once, since every call uses them. They are never freed.
struct PyTorch {
  nb::object is_neg = nb::str("is_neg");
  nb::object requires_grad = nb::str("requires_grad");
  nb::object current_level = nb::str("_current_level");
  nb::object torch = nb::module_::import_("torch");
  nb::object forward_ad = torch.attr("autograd").attr("forward_ad");
  nb::object is_grad_enabled = torch.attr("is_grad_enabled");
  nb::object increment_version = torch.attr("autograd").attr("graph").attr("increment_version");
};

const PyTorch& pytorch() {
  // The GIL guards this. A static's own guard would be held while an import lets the GIL go.
  static const PyTorch* known = nullptr;
  if (known == nullptr) known = new PyTorch;
  return *known;
}

bool has_tangent(nb::handle tensor) {
  const nb::object& forward_ad = pytorch().forward_ad;
  return nb::cast<int>(forward_ad.attr(pytorch().current_level)) >= 0 &&
         !forward_ad.attr("unpack_dual")(tensor).attr("tangent").is_none();
}

}  // namespace

bool is_pytorch_type(PyTypeObject* type) {
  for (const nb::handle base : nb::handle(type).attr("__mro__")) {
    if (base.attr("__name__").equal(nb::str("TensorBase")) &&
        base.attr("__module__").equal(nb::str("torch._C")))
      return true;
  }
  return false;
}

// The conjugate bit changes only complex values, and no kernel takes those.
void require_plain_values(PyObject* tensor, const Parameter& parameter) {
  if (nb::cast<bool>(nb::handle(tensor).attr(pytorch().is_neg)())) {
    bad_input("{} has its negative bit set, so its memory does not hold its values: use resolve_neg()",
              parameter.label());
  }
}

void require_untracked(PyObject* tensor, const Parameter& parameter) {
  if (nb::cast<bool>(nb::handle(tensor).attr(pytorch().requires_grad)) &&
      nb::cast<bool>(pytorch().is_grad_enabled())) {
    bad_input("{} requires a gradient, which a kernel cannot give: detach it, or call under torch.no_grad()",
              parameter.label());
  }
  if (has_tangent(tensor))
    bad_input("{} has a tangent, which a kernel cannot carry forward: detach it", parameter.label());
}

void count_writes(const nb::list& tensors) { pytorch().increment_version(tensors); }

}  // namespace autotune::python
