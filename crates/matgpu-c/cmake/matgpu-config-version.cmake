# The version is the header's. A minor version only adds to the one before.
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/../../../include/matgpu.h" _defines
  REGEX "^#define MATGPU_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" _numbers "${_defines}")
list(JOIN _numbers . PACKAGE_VERSION)
list(GET _numbers 0 _major)

if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_LESS_EQUAL PACKAGE_VERSION
   AND PACKAGE_FIND_VERSION_MAJOR EQUAL _major)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
