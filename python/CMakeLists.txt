find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The extensions keep to Python's stable ABI, and so leave the rest of nanobind to the package nanobind-backend.
set(stable_abi BACKEND_MODULE nanobind_backend)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${stable_abi} NB_DOMAIN autotune ${sources})
autotune_compile_as_one_unit(_native)
target_link_libraries(_native PRIVATE autotune_runtime Python::NumPy)
target_compile_definitions(_native PRIVATE AUTOTUNE_VERSION_TEXT="${PROJECT_VERSION}")
file(GLOB sources CONFIGURE_DEPENDS front_end/*.cpp)
nanobind_add_module(_front_end NB_SUPPRESS_WARNINGS ${stable_abi} NB_DOMAIN autotune_front_end ${sources})
target_link_libraries(_front_end PRIVATE autotune_codegen)
# Nothing of ours may clash with another copy in the process, such as PyTorch's {fmt}.
foreach(extension _native _front_end)
  target_link_options(${extension} PRIVATE LINKER:--exclude-libs,ALL)
endforeach()

if(SKBUILD)
  install(TARGETS _native _front_end LIBRARY DESTINATION .)
else()
  # build/python holds the package as a wheel lays it out, made of links.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/autotune)
  set_target_properties(_native _front_end PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/autotune autotune/*)
  list(REMOVE_ITEM modules __pycache__)
  foreach(module IN LISTS modules)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/autotune/${module} ${package}/${module} SYMBOLIC)
  endforeach()
  # The entry point of pyproject.toml, by which torch.compile finds its backend.
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/autotune_kernels-${PROJECT_VERSION}.dist-info)
  # Python would prefer an extension that an earlier release left in this folder.
  file(GLOB of_other_versions ${CMAKE_CURRENT_BINARY_DIR}/*.dist-info ${package}/*.cpython-*.so)
  file(REMOVE_RECURSE ${metadata} ${of_other_versions})
  file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: autotune-kernels\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nautotune = autotune._torch.backend:backend\n")
  add_custom_target(python_package)
  add_dependencies(python_package _native _front_end product)
endif()
