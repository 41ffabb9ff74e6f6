# embed_files(OUTPUT [FILE...]) writes the C source of a table of those files, if it has changed.
function(embed_files output)
  set(arrays "")
  set(rows "")
  foreach(path ${ARGN})
    get_filename_component(name ${path} NAME)
    string(MAKE_C_IDENTIFIER "file_${name}" array)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    # C has no empty arrays, so each gets one byte more.
    string(APPEND arrays "static const unsigned char ${array}[] = {${bytes}0};\n")
    string(APPEND rows "    {\"${name}\", ${array}, sizeof ${array} - 1},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT [[
#include "clients/cli/dashboard_files.h"

@arrays@
const struct dashboard_file dashboard_files[] = {
@rows@    {0},
};
]] @ONLY)
endfunction()
