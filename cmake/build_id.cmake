# Writes OUTPUT, a source file that defines BuildId() from VERSION, COMPILER and the sources under ROOT
# that a worker computes with.
file(GLOB_RECURSE sources ${ROOT}/core/*.cc ${ROOT}/core/*.h ${ROOT}/worker/*.cc ${ROOT}/worker/*.h
     ${ROOT}/worker/*.py)
set(text "${COMPILER}")
foreach(source IN LISTS sources)
  file(SHA256 ${source} hash)
  string(APPEND text ${hash})
endforeach()
string(SHA256 hash "${text}")
string(SUBSTRING ${hash} 0 8 hash)
file(WRITE ${OUTPUT} "namespace eligo {\nconst char* BuildId() { return \"${VERSION}+${hash}\"; }\n}\n")
