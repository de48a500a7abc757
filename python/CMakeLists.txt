find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN autotune ${sources})
target_link_libraries(_native PRIVATE autotune_runtime Python::NumPy)
target_compile_definitions(_native PRIVATE AUTOTUNE_VERSION_TEXT="${PROJECT_VERSION}")
# Nothing of ours may clash with another copy in the process, such as PyTorch's {fmt}.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION .)
else()
  # build/python holds the package as a wheel lays it out, made of links.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/autotune)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/autotune autotune/*)
  list(REMOVE_ITEM modules __pycache__)
  foreach(module IN LISTS modules)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/autotune/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  add_custom_target(python_package)
  add_dependencies(python_package _native product)
endif()
