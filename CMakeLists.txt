cmake_minimum_required(VERSION 3.21)
project(walpost VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Transactional outbox relay and idempotent inbox for PostgreSQL and Kafka")

option(WALPOST_WERROR "Treat compiler warnings as errors" OFF)
option(WALPOST_TESTS "Build the unit tests" OFF)
option(WALPOST_FUZZ "With the tests, link the libFuzzer targets" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers
                    -fstack-protector-strong $<$<BOOL:${WALPOST_WERROR}>:-Werror>)

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(glib REQUIRED IMPORTED_TARGET glib-2.0>=2.68)
pkg_check_modules(pq REQUIRED IMPORTED_TARGET libpq>=14)
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(event REQUIRED IMPORTED_TARGET libevent)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl>=7.80)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(uuid REQUIRED IMPORTED_TARGET uuid)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)

add_subdirectory(replication)
add_subdirectory(src)
include(cmake/package.cmake)

if(WALPOST_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
endif()
