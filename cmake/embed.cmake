# Writes OUTPUT, a source file that defines `std::string_view eligo::NAME()` as the bytes of INPUT.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE ".." "\\\\x\\0" escaped ${hex})
file(SIZE ${INPUT} size)
file(WRITE ${OUTPUT} "#include <string_view>
namespace eligo {
std::string_view ${NAME}() { return {\"${escaped}\", ${size}}; }
}
")
