pkg_check_modules(CAY_HTTP QUIET IMPORTED_TARGET GLOBAL jansson sqlite3)
find_library(CAY_HTTP_PARSER http_parser)
if(NOT CAY_HTTP_FOUND OR NOT CAY_HTTP_PARSER OR NOT TARGET cay_tls)
  cay_report_skipped(cay-http libhttp-parser-dev libjansson-dev libsqlite3-dev libssl-dev)
  return()
endif()

cay_program(cay-http connection.c database.c index.c main.c routes.c session.c
            LIBRARIES cay::tls PkgConfig::CAY_HTTP ${CAY_HTTP_PARSER})
