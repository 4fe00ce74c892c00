# Cross-compiles for 64-bit Arm Linux with Debian's gcc-aarch64-linux-gnu and its :arm64 libraries.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/aarch64-linux-gnu/pkgconfig:/usr/share/pkgconfig)
# QEMU_CPU chooses the processor, such as cortex-a53, cortex-a76 or max.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)
set(FERRY_HAS_ONEDNN OFF CACHE BOOL "Use oneDNN")
