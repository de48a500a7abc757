# Gives `target`, a folder of `room`, ONNX's protobuf classes, as "onnx_schema.pb.h".
#
# They are generated here, for protobuf's lite runtime, which is linked statically: the system's shared
# libraries nearly double the time that the command takes to start. Their namespace is our own, so that they
# cannot clash with a host's copy of ONNX.
function(autotune_add_onnx_proto room target)
  find_program(AUTOTUNE_PROTOC protoc REQUIRED)
  find_file(AUTOTUNE_ONNX_PROTO onnx/onnx.proto REQUIRED)
  find_path(AUTOTUNE_PROTOBUF_INCLUDE google/protobuf/message_lite.h REQUIRED)
  find_library(AUTOTUNE_PROTOBUF_LITE NAMES libprotobuf-lite.a protobuf-lite REQUIRED)
  find_library(AUTOTUNE_PROTOBUF_LITE_SHARED protobuf-lite REQUIRED)

  set(folder ${PROJECT_BINARY_DIR}/onnx_schema)
  file(READ ${AUTOTUNE_ONNX_PROTO} schema)
  string(REPLACE "package onnx;" "package autotune.onnx_schema;" schema "${schema}")
  # Later schemas give functions default attributes and overloads, which a reader must not miss.
  if(NOT schema MATCHES "attribute_proto = 11")
    string(REPLACE "message FunctionProto {" "message FunctionProto { repeated AttributeProto attribute_proto = 11;"
                   schema "${schema}")
  endif()
  if(NOT schema MATCHES "overload = 13")
    string(REPLACE "message FunctionProto {" "message FunctionProto { optional string overload = 13;" schema "${schema}")
    string(REPLACE "message NodeProto {" "message NodeProto { optional string overload = 8;" schema "${schema}")
  endif()
  file(CONFIGURE OUTPUT ${folder}/onnx_schema.proto CONTENT "@schema@" @ONLY)
  add_custom_command(
    OUTPUT ${folder}/onnx_schema.pb.cc ${folder}/onnx_schema.pb.h
    COMMAND ${AUTOTUNE_PROTOC} --cpp_out=lite:. onnx_schema.proto
    DEPENDS ${folder}/onnx_schema.proto
    WORKING_DIRECTORY ${folder}
    VERBATIM)
  set_source_files_properties(${folder}/onnx_schema.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1")
  target_sources(${target} PRIVATE ${folder}/onnx_schema.pb.cc ${folder}/onnx_schema.pb.h)
  target_include_directories(${target} SYSTEM PRIVATE ${folder} ${AUTOTUNE_PROTOBUF_INCLUDE})
  target_compile_options(${target} PRIVATE -fmacro-prefix-map=${folder}/=)
  # Distributions do not build the archive so that a shared library can hold it.
  set(into_shared_library $<STREQUAL:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY>)
  target_link_libraries(
    ${room} INTERFACE $<IF:${into_shared_library},${AUTOTUNE_PROTOBUF_LITE_SHARED},${AUTOTUNE_PROTOBUF_LITE}>)
endfunction()
