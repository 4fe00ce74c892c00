# Cross-compiles with Zig's clang. ZIG is the program, and ZIG_TARGET is like x86_64-linux-musl or
# aarch64-macos. None of the host's libraries is used.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TARGET)
string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${ZIG_TARGET})
if(ZIG_TARGET MATCHES macos)
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_INSTALL_NAME_TOOL false) # nothing is renamed after it is linked
else()
  set(CMAKE_SYSTEM_NAME Linux)
endif()
# Unoptimised, Zig would add its checks of undefined behaviour.
set(CMAKE_C_COMPILER ${ZIG} cc -target ${ZIG_TARGET} -fno-sanitize=undefined)
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_BINARY_DIR})
set(CMAKE_FIND_ROOT_PATH ${CMAKE_BINARY_DIR})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
