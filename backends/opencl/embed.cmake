# Writes OUTPUT, a C file that holds the text of FILES.
set(table "")
foreach(file ${FILES})
  cmake_path(GET file STEM name)
  file(READ ${file} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
  string(APPEND table "    {\"${name}\", (const char[]){${bytes}0}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"opencl/device/program.h\"\n\n"
                     "const kernel_source kernel_sources[] = {\n${table}    {NULL, NULL},\n};\n")
