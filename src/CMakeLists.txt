# One static library a folder. A layer links only to those below it, and configuring fails when a
# file includes a header from a layer that it does not link to.
function(layer name)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${name}/*.c ${name}/*.h)
  set(reach ${name} replication)
  foreach(lower IN LISTS ARGN)
    get_property(below GLOBAL PROPERTY reach_${lower})
    list(APPEND reach ${below})
  endforeach()
  set_property(GLOBAL PROPERTY reach_${name} ${reach})
  add_library(${name} STATIC ${files})
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARGN})

  foreach(file IN LISTS files)
    file(STRINGS ${file} includes REGEX "^#include \"[a-z]+/")
    foreach(line IN LISTS includes)
      string(REGEX REPLACE "^#include \"([a-z]+)/.*" "\\1" used "${line}")
      if(NOT used IN_LIST reach)
        message(FATAL_ERROR "${file} includes from ${used}/, which is not below ${name}/")
      endif()
    endforeach()
  endforeach()
endfunction()

layer(base replication Threads::Threads PkgConfig::uuid m)
layer(avro base)
layer(config base PkgConfig::rdkafka)
layer(login config PkgConfig::curl PkgConfig::crypto)
layer(db login)
layer(format db)
layer(kafka format)
layer(outbox format)
layer(parked outbox)
layer(due parked)
layer(suggest outbox)
layer(registry format avro)
layer(inbox kafka parked registry)
layer(cleanup due inbox)
layer(publish due inbox)
layer(relay publish)
layer(setup relay cleanup suggest)
layer(import format kafka PkgConfig::yaml)
layer(ops relay cleanup)
layer(service ops PkgConfig::event)
layer(console service)
layer(commands console setup import)

target_compile_definitions(base PUBLIC WALPOST_VERSION="${PROJECT_VERSION}")

file(GLOB migrations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/migrations/V*.sql)
add_custom_command(
  OUTPUT migration_files.c
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/migrations -DOUTPUT=migration_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_migrations.cmake
  DEPENDS ${migrations} ${PROJECT_SOURCE_DIR}/cmake/embed_migrations.cmake)
target_sources(db PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/migration_files.c)

file(GLOB_RECURSE pages CONFIGURE_DEPENDS console/pages/*.html console/pages/*.css
     console/pages/*.js console/pages/*.svg)
list(APPEND pages ${CMAKE_CURRENT_SOURCE_DIR}/console/openapi.json)
add_custom_command(
  OUTPUT console_files.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${pages}" -DOUTPUT=console_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_pages.cmake
  DEPENDS ${pages} ${PROJECT_SOURCE_DIR}/cmake/embed_pages.cmake
  VERBATIM)
target_sources(console PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/console_files.c)

add_executable(walpost main.c)
# Each record is allocated on one of librdkafka's threads and freed on another, which is slow with
# glibc's allocator. jemalloc also keeps little for each idle thread, which counts with many
# pipelines. Debug builds leave allocation to the sanitizers.
target_link_libraries(walpost PRIVATE commands
                      $<$<CONFIG:Release>:-Wl,--push-state,--no-as-needed,-ljemalloc,--pop-state>)
set_target_properties(walpost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
