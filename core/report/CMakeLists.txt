# The page travels inside the program.
foreach(part page.html page.css charts.js runs.js comparison.js curves.js page.js)
  string(MAKE_C_IDENTIFIER ${part} variable)
  file(READ ${part} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT page.cc @ONLY
     CONTENT "namespace eligo {\nextern const char kReportPage[] = R\"page(@page@)page\";\n}\n")

eligo_library(eligo_report curve.cc ranking.cc report.cc reported_run.cc tensorboard.cc page.cc)
target_link_libraries(eligo_report PUBLIC eligo_core PRIVATE absl::crc32c)
