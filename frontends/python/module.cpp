// farside._core, whose classes the package passes on.

#include "python/objects.hpp"

namespace farside::python {
namespace {

void raise(Fault fault, std::string_view message) {
    const auto text = nb::steal(
        PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()), "replace"));
    const nb::object error =
        nb::module_::import_("farside._errors").attr("error_for")(static_cast<int>(fault), text);
    PyErr_SetObject(error.type().ptr(), error.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error& error) {
        raise(error.fault(), error.what());
    } catch (const Failure& failure) {
        raise(failure.fault(), failure.what());
    }
}

}  // namespace
}  // namespace farside::python

NB_MODULE(_core, module) {  // NOLINT
    using namespace farside::python;
    // A program may leave its engine open at exit.
    nb::set_leak_warnings(false);
    nb::register_exception_translator(translate);
    module.attr("VERSION") = FARSIDE_VERSION;
    bind_memory(module);
    bind_streams(module);
    bind_engine(module);
    bind_address_maps(module);
}
