file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(replication STATIC ${sources})
target_include_directories(replication PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(replication PUBLIC PkgConfig::glib PkgConfig::pq)
