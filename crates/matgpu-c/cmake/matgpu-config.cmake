# Defines matgpu::matgpu (shared) and matgpu::static, for those of the two that are installed.
get_filename_component(_matgpu_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

function(_matgpu_import target kind file)
  foreach(folder lib lib64 "lib/${CMAKE_LIBRARY_ARCHITECTURE}")
    if(NOT TARGET ${target} AND EXISTS "${_matgpu_prefix}/${folder}/${file}")
      add_library(${target} ${kind} IMPORTED)
      set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION "${_matgpu_prefix}/${folder}/${file}"
        INTERFACE_INCLUDE_DIRECTORIES "${_matgpu_prefix}/include"
        INTERFACE_LINK_LIBRARIES "${ARGN}")
    endif()
  endforeach()
endfunction()

_matgpu_import(matgpu::matgpu SHARED libmatgpu.so)
_matgpu_import(matgpu::static STATIC libmatgpu.a pthread dl m rt)

if(NOT TARGET matgpu::matgpu AND NOT TARGET matgpu::static)
  set(matgpu_FOUND FALSE)
  set(matgpu_NOT_FOUND_MESSAGE "libmatgpu is in no library folder of ${_matgpu_prefix}")
endif()
unset(_matgpu_prefix)
