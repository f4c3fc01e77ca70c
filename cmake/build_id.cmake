# Writes OUTPUT, a source file that defines BuildId() from VERSION, COMPILER and the files SOURCES.
set(text "${COMPILER}")
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND text ${hash})
endforeach()
string(SHA256 hash "${text}")
string(SUBSTRING ${hash} 0 8 hash)
file(WRITE ${OUTPUT} "namespace eligo {\nconst char* BuildId() { return \"${VERSION}+${hash}\"; }\n}\n")
