# Cross-compiles for 32-bit Arm Linux with Debian's gcc-arm-linux-gnueabihf and its :armhf libraries.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR armv7l)
set(CMAKE_C_COMPILER arm-linux-gnueabihf-gcc)
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/arm-linux-gnueabihf/pkgconfig:/usr/share/pkgconfig)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-arm)
set(FERRY_HAS_ONEDNN OFF CACHE BOOL "Use oneDNN")
