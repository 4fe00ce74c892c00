# Cuts the build down to FERRY_OPERATORS. The tables of kernels ask FERRY_KEEPS(type) for each row,
# and the linker drops what no row leads to.
set(FERRY_OPERATORS "" CACHE STRING
    "The operators to keep, as names or as files from `ferry info --json`; by default all")
if(NOT FERRY_OPERATORS)
  return()
endif()
set(FERRY_TESTS OFF)

file(READ ${PROJECT_SOURCE_DIR}/core/include/ferry/operators.h header)
string(REGEX MATCHALL "FERRY_OP_[A-Z0-9_]+ =" builtins "${header}")
list(TRANSFORM builtins REPLACE "FERRY_OP_(.*) =" "\\1")

file(GLOB sources ${PROJECT_SOURCE_DIR}/backends/builtin/custom/*.c)
foreach(source ${sources})
  file(READ ${source} text)
  string(REGEX MATCHALL "ferry_custom_operator custom_[a-z0-9_]+ =[^\"]*\"[^\"]+\"" found "${text}")
  foreach(definition ${found})
    string(REGEX MATCH " (custom_[a-z0-9_]+) =[^\"]*\"(.+)\"" matched "${definition}")
    set(symbol_of_${CMAKE_MATCH_2} ${CMAKE_MATCH_1})
  endforeach()
endforeach()

# The core itself puts these into graphs, and most models need their kernels anyway.
set(kept ADD SUB MUL DIV CAST QUANTIZE DEQUANTIZE RESHAPE TRANSPOSE BROADCAST_TO SLICE STRIDED_SLICE
         ADD_N CONCATENATION DYNAMIC_UPDATE_SLICE SWISH GLU CUSTOM STABLEHLO_COMPOSITE)
string(REGEX REPLACE " *, *" ";" entries "${FERRY_OPERATORS}")
foreach(entry ${entries})
  string(STRIP "${entry}" entry)
  string(TOUPPER "${entry}" upper)
  cmake_path(ABSOLUTE_PATH entry BASE_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_VARIABLE file)
  if(upper IN_LIST builtins)
    list(APPEND kept ${upper})
  elseif(DEFINED symbol_of_${entry} OR entry STREQUAL "Convolution2DTransposeBias")
    list(APPEND kept ${entry})
  elseif(EXISTS "${file}" AND NOT IS_DIRECTORY "${file}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
    file(READ "${file}" report)
    string(JSON counts ERROR_VARIABLE failure GET "${report}" operators)
    if(failure OR NOT counts MATCHES "^{")
      message(FATAL_ERROR "FERRY_OPERATORS: ${file} is not the output of `ferry info MODEL --json`")
    endif()
    # Other names there are those of composites, or of the app's own operators.
    string(REGEX MATCHALL "\"[A-Za-z0-9_]+\"" names "${counts}")
    list(TRANSFORM names REPLACE "\"" "")
    list(APPEND kept ${names})
  else()
    message(FATAL_ERROR "FERRY_OPERATORS: ${entry} is neither one of Ferry's operators "
                        "(see docs/operators.md) nor a file in ${CMAKE_SOURCE_DIR}")
  endif()
endforeach()

# Keeps some operators if each of the other arguments, a regular expression, matches one that is kept.
function(ferry_keep_with operators)
  foreach(pattern ${ARGN})
    if(NOT ";${kept};" MATCHES ";(${pattern});")
      return()
    endif()
  endforeach()
  set(kept ${kept} ${operators} PARENT_SCOPE)
endfunction()
ferry_keep_with(TRANSPOSE_CONV Convolution2DTransposeBias)
ferry_keep_with(REDUCE_ALL All)
ferry_keep_with(BATCH_MATMUL BatchMatMulV2)
# For a decoder at another number of tokens.
ferry_keep_with("SELECT_V2;NOT_EQUAL;TILE" SOFTMAX BATCH_MATMUL)
# The fused operators, where their parts are there.
ferry_keep_with("LAYER_NORM;RMS_NORM;GROUP_NORM" "MEAN|SUM" "RSQRT|SQRT|POW")
ferry_keep_with(DOT_PRODUCT_ATTENTION SOFTMAX BATCH_MATMUL)
ferry_keep_with(ROPE "SIN|COS|NEG|BATCH_MATMUL")

list(REMOVE_DUPLICATES kept)
set(test "")
set(customs "")
foreach(name ${kept})
  if(name IN_LIST builtins)
    string(APPEND test "(type) == FERRY_OP_${name} || ")
  elseif(DEFINED symbol_of_${name})
    string(APPEND customs "&${symbol_of_${name}}, ")
  endif()
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/kept_operators.h CONTENT
     "#define FERRY_KEEPS(type) (${test}0)\n#define FERRY_KEPT_CUSTOM_OPERATORS ${customs}\n")
add_compile_options("SHELL:-include \"${PROJECT_BINARY_DIR}/kept_operators.h\""
                    -ffunction-sections -fdata-sections)
# The tables of micro-kernels are exported only for the tests, and that would keep them all.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/kept_operators.map CONTENT
     "{ local: ferry_*_kernels_*; };\n")
add_link_options(LINKER:--gc-sections)
set(FERRY_HIDE_KERNEL_TABLES "LINKER:--version-script=${PROJECT_BINARY_DIR}/kept_operators.map")
