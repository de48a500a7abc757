# A room is a top-level folder, and its own folders lie in layers. Each folder is compiled as one unit, and its
# include path holds links only to itself and to the layers and rooms below it. So an include that points up or
# sideways fails the build.

# Makes a folder of links to the named folders of the current room, and returns the path to include from.
function(autotune_link_folders out name)
  get_filename_component(room ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  set(root ${PROJECT_BINARY_DIR}/rooms/${name})
  file(REMOVE_RECURSE ${root})
  file(MAKE_DIRECTORY ${root}/${room})
  foreach(folder IN LISTS ARGN)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${root}/${room}/${folder} SYMBOLIC)
  endforeach()
  set(${out} ${root} PARENT_SCOPE)
endfunction()

function(autotune_compile_as_one_unit target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# Adds the current folder as the static library autotune_<room>, and each of its folders as <room>_<folder>.
# LAYERS are lowest first, with a comma between the folders of one. USES are libraries that all may use.
function(autotune_add_room room)
  cmake_parse_arguments(ARG "" "" "LAYERS;USES" ${ARGN})
  add_library(autotune_${room} STATIC)
  set(below "")
  foreach(layer IN LISTS ARG_LAYERS)
    string(REPLACE "," ";" folders ${layer})
    foreach(folder IN LISTS folders)
      file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
      add_library(${room}_${folder} OBJECT ${sources})
      autotune_compile_as_one_unit(${room}_${folder})
      autotune_link_folders(includes ${room}_${folder} ${folder} ${below})
      target_include_directories(${room}_${folder} PRIVATE ${includes})
      target_link_libraries(${room}_${folder} PRIVATE ${ARG_USES})
      target_sources(autotune_${room} PRIVATE $<TARGET_OBJECTS:${room}_${folder}>)
    endforeach()
    list(APPEND below ${folders})
  endforeach()
  autotune_link_folders(includes ${room} ${below})
  target_include_directories(autotune_${room} PUBLIC $<BUILD_INTERFACE:${includes}>)
  target_link_libraries(autotune_${room} PUBLIC ${ARG_USES})
endfunction()

# For a program or library that is made of one folder, on top of its room.
function(autotune_use_room target room folder)
  autotune_compile_as_one_unit(${target})
  autotune_link_folders(includes ${target} ${folder})
  target_include_directories(${target} PRIVATE ${includes})
  target_link_libraries(${target} PRIVATE autotune_${room})
endfunction()
